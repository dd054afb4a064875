package testscript

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/rogpeppe/go-internal/testscript"
)

// Scenarios assert on the JSON that the CLI prints, by the paths of its fields,
// so what they can check is what users can see.

// state asserts on the session's state.
func state(ts *testscript.TestScript, negated bool, args []string) {
	wait, args := cutFlag(args, "-wait")
	if len(args) == 0 {
		ts.Fatalf("usage: [!] state [-wait] CHECK...")
	}
	await(ts, wait != "", func() string {
		states := query(ts, "state", "--json")
		return withSeen(mismatch(len(fit(ts, states, args)) > 0, negated, "state"), states)
	})
}

// event asserts on the events of all sessions, and sets $SEQ to the sequence
// number of the last that fits.
func event(ts *testscript.TestScript, negated bool, args []string) {
	wait, args := cutFlag(args, "-wait")
	count, args := cutFlag(args, "-count")
	if len(args) == 0 || negated && count != "" {
		ts.Fatalf("usage: [!] event [-wait] [-count=N] TYPE [CHECK...]")
	}
	await(ts, wait != "", func() string {
		ofType := fit(ts, query(ts, "log", "--all", "--json"), []string{"type=" + args[0]})
		fitting := fit(ts, ofType, args[1:])
		if n := len(fitting); n > 0 {
			ts.Setenv("SEQ", text(field(fitting[n-1], "seq")))
		}
		if count == "" {
			return withSeen(mismatch(len(fitting) > 0, negated, "event"), ofType)
		}
		if strconv.Itoa(len(fitting)) != count {
			return withSeen(fmt.Sprintf("%d events fit, want %s", len(fitting), count), ofType)
		}
		return ""
	})
}

// jsonOutput asserts on the last command's output, of which one line must fit.
// An argument NAME:=PATH sets a variable from that line.
func jsonOutput(ts *testscript.TestScript, negated bool, args []string) {
	if len(args) == 0 {
		ts.Fatalf("usage: [!] json CHECK... [NAME:=PATH...]")
	}
	isAssignment := regexp.MustCompile(`^\w+:=`).MatchString
	values := parseLines(ts, []byte(ts.ReadFile("stdout")))
	fitting := fit(ts, values, slices.DeleteFunc(slices.Clone(args), isAssignment))
	if problem := mismatch(len(fitting) > 0, negated, "line"); problem != "" {
		ts.Fatalf("%s", problem)
	}
	for _, arg := range args {
		if name, path, _ := strings.Cut(arg, ":="); isAssignment(arg) && !negated {
			ts.Setenv(name, text(field(fitting[0], path)))
		}
	}
}

// cutFlag takes -name or -name=value out of args. The former's value is "true".
func cutFlag(args []string, name string) (value string, rest []string) {
	for _, arg := range args {
		if arg == name {
			value = "true"
		} else if v, ok := strings.CutPrefix(arg, name+"="); ok {
			value = v
		} else {
			rest = append(rest, arg)
		}
	}
	return value, rest
}

// await fails with the problem that check returns: at once, or if wait is set,
// when it has not gone away in time.
func await(ts *testscript.TestScript, wait bool, check func() (problem string)) {
	for deadline := time.Now().Add(patience); ; time.Sleep(20 * time.Millisecond) {
		problem := check()
		if problem == "" {
			return
		}
		if !wait || time.Now().After(deadline) {
			ts.Fatalf("%s", problem)
		}
	}
}

func mismatch(fits, negated bool, what string) string {
	switch {
	case fits && negated:
		return "the " + what + " fits, and should not"
	case !fits && !negated:
		return "no " + what + " fits"
	}
	return ""
}

func withSeen(problem string, seen []any) string {
	for i := 0; problem != "" && i < min(len(seen), 20); i++ {
		problem += fmt.Sprintf("\n\tsaw %.1000s", text(seen[len(seen)-1-i]))
	}
	return problem
}

// query runs belay as the scenario would, but leaves its stdout and stderr as
// they were, and returns what it printed as JSON.
func query(ts *testscript.TestScript, args ...string) []any {
	cmd := exec.Command(worldOf(ts).opts.Belay, args...)
	cmd.Dir = ts.MkAbs(".")
	for _, name := range []string{
		"HOME", "PATH", "BELAY_HOME", "BELAY_SESSION", "XDG_STATE_HOME", "XDG_CONFIG_HOME", "GIT_CEILING_DIRECTORIES",
		"GORACE", "GOCOVERDIR", clockVariable, allowVariable,
	} {
		cmd.Env = append(cmd.Env, name+"="+ts.Getenv(name))
	}
	output, err := cmd.Output()
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		ts.Fatalf("%s", exit.Stderr)
	}
	ts.Check(err)
	if !slices.Contains(args, "--json") {
		return nil
	}
	return parseLines(ts, output)
}

func parseLines(ts *testscript.TestScript, output []byte) (values []any) {
	decoder := json.NewDecoder(bytes.NewReader(output))
	for decoder.UseNumber(); ; {
		var value any
		if err := decoder.Decode(&value); errors.Is(err, io.EOF) {
			return values
		} else if err != nil {
			ts.Fatalf("the output is not JSON: %v", err)
		}
		values = append(values, value)
	}
}

// fit returns the values that pass every check: PATH=TEXT, or PATH~REGEXP.
func fit(ts *testscript.TestScript, values []any, checks []string) []any {
	for _, check := range checks {
		i := strings.IndexAny(check, "=~")
		if i < 0 {
			ts.Fatalf("%q is not a check; write PATH=TEXT or PATH~REGEXP", check)
		}
		pattern := check[i+1:]
		if check[i] == '=' {
			pattern = "^" + regexp.QuoteMeta(pattern) + "$"
		}
		want, err := regexp.Compile(pattern)
		ts.Check(err)
		values = slices.DeleteFunc(slices.Clone(values), func(v any) bool { return !want.MatchString(text(field(v, check[:i]))) })
	}
	return values
}

// field follows a path of keys and indexes with dots between; a list has the
// key length. What is not there is null.
func field(value any, path string) any {
	for step := range strings.SplitSeq(path, ".") {
		object, _ := value.(map[string]any)
		list, isList := value.([]any)
		index, err := strconv.Atoi(step)
		switch {
		case isList && step == "length":
			value = len(list)
		case err == nil && index >= 0 && index < len(list):
			value = list[index]
		default:
			value = object[step]
		}
	}
	return value
}

// text is a string itself, and the JSON of anything else.
func text(value any) string {
	if s, ok := value.(string); ok {
		return s
	}
	encoded, _ := json.Marshal(value) // it came from JSON
	return string(encoded)
}
