package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"io"
	"os"
	"unicode/utf8"

	"github.com/spf13/cobra"

	"github.com/belay/belay/engine"
)

func (a *app) callCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "call TOOL ['JSON' | -]",
		Short: "Call any tool, and print its result as JSON",
		Long: "Call a tool with a JSON object of arguments, or with those on standard input for -.\n\n" +
			`It prints {"ok":true,"call":ID,"value":…} and exits 0, or {"ok":false,"error":{"code","message"}} and exits 1.`,
		Example: `  belay call shell '{"command":"npm run dev","run_in_background":true}'` + "\n  belay call job_list",
		Args:    cobra.RangeArgs(1, 2),
		RunE:    a.with(a.call),
		ValidArgsFunction: func(cmd *cobra.Command, args []string, _ string) ([]string, cobra.ShellCompDirective) {
			return complete(cmd, func(belay engine.Service) (names []string) {
				tools, _ := belay.Tools(cmd.Context())
				for _, tool := range tools {
					if len(args) == 0 {
						names = append(names, tool.Name)
					}
				}
				return names
			})
		},
	}
	return cmd
}

func (a *app) call(ctx context.Context, belay engine.Service, words []string) error {
	args, err := readArgs(append(words, "{}")[1])
	if err != nil {
		return err
	}
	state, err := a.session(ctx, belay)
	if err != nil {
		return err
	}
	result, err := belay.Call(ctx, engine.Request{Session: state.SessionID, Tool: words[0], Args: args, OnDialog: prompter(ctx, belay), OnProgress: showProgress})
	if err != nil {
		return err
	}
	return printJSON(struct {
		OK bool `json:"ok"`
		engine.Result
	}{true, result})
}

func readArgs(word string) (args json.RawMessage, err error) {
	text := []byte(word)
	if word == "-" {
		if text, err = io.ReadAll(io.LimitReader(os.Stdin, engine.MaxArgs+1)); err != nil {
			return nil, engine.Errorf(engine.CodeInvalidArgs, "cannot read the arguments: %v", err)
		}
	}
	if len(text) > engine.MaxArgs {
		return nil, engine.Errorf(engine.CodeTooLarge, "the arguments are over the limit of %d bytes; send them in smaller parts", engine.MaxArgs)
	}
	if !utf8.Valid(text) {
		return nil, engine.Errorf(engine.CodeInvalidArgs, "the arguments are not UTF-8; save them in that encoding")
	}
	if err := json.Unmarshal(bytes.TrimPrefix(text, []byte("\ufeff")), &args); err != nil {
		return nil, engine.Errorf(engine.CodeInvalidArgs, `the arguments are not JSON (%v); write an object, such as '{"command":"ls"}'`, err)
	}
	return args, nil
}

func printCallError(err error) error {
	coded, _ := errors.AsType[*engine.Error](err)
	return printJSON(struct {
		OK    bool         `json:"ok"`
		Call  string       `json:"call,omitzero"`
		Error engine.Error `json:"error"`
	}{false, coded.Call, engine.Error{Code: coded.Code, Message: coded.Message}})
}
