package main

import (
	"bytes"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"
	"unicode/utf16"
	"unicode/utf8"

	"github.com/belay/belay/engine"
)

// inert returns text with whatever a terminal would act on or not show, such
// as an escape, a newline or a bidi control, spelled out. All text from an
// agent goes through it, so that it cannot disguise itself.
func inert(text string) string {
	var out strings.Builder
	for len(text) > 0 {
		r, size := utf8.DecodeRuneInString(text)
		if unicode.IsPrint(r) && r != utf8.RuneError {
			out.WriteRune(r)
		} else {
			quoted := strconv.QuoteToASCII(text[:size])
			out.WriteString(quoted[1 : len(quoted)-1])
		}
		text = text[size:]
	}
	return out.String()
}

func oneLine(text string) string { return strings.Join(strings.Fields(text), " ") }

// abridged cuts text to a width, and shows that it has.
func abridged(text string, width int) string {
	if cut := fmt.Sprintf("%.*s", width, text); cut != text {
		return cut + "…"
	}
	return text
}

// say tells the person something, apart from the command's output.
func say(format string, args ...any) {
	fmt.Fprintln(os.Stderr, "belay:", inert(fmt.Sprintf(format, args...)))
}

// writeJSON writes a line of JSON. It escapes all that a terminal would act on
// or not show, where encoding/json does that for ASCII only.
func writeJSON(w io.Writer, v any) error {
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	if err := encoder.Encode(v); err != nil {
		return outputError(err)
	}
	var out []byte
	for _, r := range line.String() {
		if r < 0x7f || unicode.IsPrint(r) {
			out = utf8.AppendRune(out, r)
			continue
		}
		for _, unit := range utf16.AppendRune(nil, r) {
			out = fmt.Appendf(out, `\u%04x`, unit)
		}
	}
	_, err := w.Write(out)
	return outputError(err)
}

func printJSON(v any) error { return writeJSON(os.Stdout, v) }

// printJSONLines prints each item on a line of its own.
func printJSONLines[T any](items []T) error {
	for _, item := range items {
		if err := printJSON(item); err != nil {
			return err
		}
	}
	return nil
}

// printTable prints rows in aligned columns.
func printTable(rows [][]string) error {
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	for _, row := range rows {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = inert(cell)
		}
		fmt.Fprintln(w, strings.Join(cells, "\t"))
	}
	return outputError(w.Flush())
}

func outputError(err error) error {
	if err != nil {
		return engine.Errorf("OUTPUT_FAILED", "cannot write the output: %v", err)
	}
	return nil
}
