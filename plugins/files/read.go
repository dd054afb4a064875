package files

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"unicode/utf8"

	"github.com/belay/belay/engine"
	"github.com/belay/belay/events"
	"github.com/belay/belay/plugins/runner/exact"
	"github.com/belay/belay/plugins/runner/sandbox"
)

const (
	maxLines      = 2000
	maxLineLength = 2000     // in characters
	maxWindow     = 50 << 10 // of the lines that one read returns
	maxRead       = 1 << 30  // of the file, all of which is counted and hashed
	bom           = "\ufeff"
)

// Window is the value of read.
type Window struct {
	Path       string `json:"path"`
	Offset     int    `json:"offset"`
	Lines      []Line `json:"lines"`
	TotalLines int    `json:"totalLines"`
}

// A Line is numbered from 1, and comes without its end.
type Line struct {
	Number int    `json:"number"`
	Text   string `json:"text"`
}

func (t *tools) readTool() engine.Tool {
	return engine.Tool{
		Name:        "read",
		Description: "Read lines of a UTF-8 text file. A file must be read before it is edited or overwritten.",
		Schema: json.RawMessage(`{"type":"object","additionalProperties":false,"required":["file_path"],"properties":{
"file_path":{"type":"string","description":"Absolute, or from the workspace."},
"offset":{"type":"number","description":"The first line, counted from 1."},
"limit":{"type":"number","description":"How many lines. The default and the most is 2000."}}}`),
		Plan: t.planRead,
	}
}

func (t *tools) planRead(_ context.Context, call *engine.Call) (plan events.Plan, _ engine.Action, _ error) {
	args := struct {
		FilePath string `json:"file_path"`
		Offset   int    `json:"offset"`
		Limit    int    `json:"limit"`
	}{Offset: 1, Limit: maxLines}
	if err := call.Decode(&args); err != nil {
		return plan, nil, err
	}
	if args.Offset < 1 || args.Limit < 1 || args.Limit > maxLines {
		return plan, nil, engine.Errorf(engine.CodeInvalidArgs, "offset must be 1 or more, and limit from 1 to %d", maxLines)
	}
	file, err := t.locate(call, args.FilePath)
	if err == nil && file.access == sandbox.Hidden {
		err = hidden(file.path)
	}
	return events.Plan{Summary: "read " + file.path, Mode: events.ReadOnly}, func(ctx context.Context) (any, error) {
		w := &Window{Path: file.path, Offset: args.Offset, Lines: []Line{}}
		version, err := w.fill(ctx, args.Limit)
		if err == nil || errors.Is(err, fs.ErrNotExist) {
			call.Observe(file.path, version)
		}
		return w, cmp.Or(ctx.Err(), fileError(file.path, err))
	}, err
}

// open opens a regular file that is within a limit.
func open(path string, limit int64) (*os.File, fs.FileInfo, error) {
	file, err := exact.Open(path)
	if err != nil {
		return nil, nil, err
	}
	info, err := file.Stat()
	if err == nil && !info.Mode().IsRegular() {
		err = engine.Errorf(CodeNotRegularFile, "%s is not a regular file; use the shell for it", path)
	} else if err == nil && info.Size() > limit {
		err = engine.Errorf(CodeTooLarge, "%s has %d bytes, and the limit is %d; use the shell for it", path, info.Size(), limit)
	}
	if err != nil {
		_ = file.Close()
	}
	return file, info, err
}

func notText(path string) error {
	return engine.Errorf(CodeNotText, "%s is not UTF-8 text; use the shell for it", path)
}

func versionOf(sum []byte) string { return hex.EncodeToString(sum[:16]) }

// fill reads the whole file in bounded memory, and returns its version.
func (w *Window) fill(ctx context.Context, limit int) (version string, _ error) {
	file, _, err := open(w.Path, maxRead)
	if err != nil {
		return "", err
	}
	defer file.Close()
	digest := sha256.New()
	in := bufio.NewReaderSize(io.TeeReader(io.LimitReader(file, maxRead), digest), 64<<10)
	if start, _ := in.Peek(len(bom)); string(start) == bom {
		_, _ = in.Discard(len(bom))
	}
	var cut []byte // the start of a character that the last piece ended in
	for room, midLine := maxWindow, false; err == nil || errors.Is(err, bufio.ErrBufferFull); {
		var piece []byte
		if piece, err = in.ReadSlice('\n'); len(piece) > 0 && !midLine {
			if w.TotalLines++; w.TotalLines >= w.Offset && len(w.Lines) < limit && room >= 0 {
				text := shown(piece)
				if room -= len(text) + 1; room >= -1 {
					w.Lines = append(w.Lines, Line{w.TotalLines, text})
				}
			}
		}
		if midLine = errors.Is(err, bufio.ErrBufferFull); len(cut) > 0 {
			piece = append(cut, piece...)
		}
		whole := len(piece)
		for midLine && whole > len(piece)-utf8.UTFMax && !utf8.Valid(piece[:whole]) {
			whole--
		}
		if cut = bytes.Clone(piece[whole:]); !utf8.Valid(piece[:whole]) || bytes.IndexByte(piece, 0) >= 0 {
			return "", notText(w.Path)
		}
		if w.TotalLines%4096 == 0 && ctx.Err() != nil {
			return "", ctx.Err()
		}
	}
	if !errors.Is(err, io.EOF) {
		return "", err
	}
	if w.Offset > max(w.TotalLines, 1) {
		return "", engine.Errorf(CodeNotFound, "offset %d is past the end of %s, which has %d lines", w.Offset, w.Path, w.TotalLines)
	}
	return versionOf(digest.Sum(nil)), nil
}

func shown(line []byte) string {
	text := string(bytes.TrimSuffix(bytes.TrimSuffix(line, []byte("\n")), []byte("\r")))
	if utf8.RuneCountInString(text) > maxLineLength {
		return fmt.Sprintf("%.*s... (line truncated to %[1]d chars)", maxLineLength, text)
	}
	return text
}
