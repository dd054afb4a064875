package main

import (
	"bufio"
	"errors"
	"fmt"
	"iter"
	"math/rand/v2"
	"os"
	"strconv"
	"strings"
)

var vocabulary = strings.Fields("ls cd make cargo python3 pytest rg awk sort head xargs docker curl tsc lint --help -rf -la -q | && lib pkg docs app")

// records yields the n records that every contender is given: DSH tool/call
// events of about 300 bytes, each with a random ID and a command of words and
// random paths. They form one closed turn, so that DSH has nothing to repair.
func records(n int) iter.Seq[[]byte] {
	return func(yield func([]byte) bool) {
		rng := rand.New(rand.NewPCG(2, 7))
		frame := map[int]string{
			0: `turn/start {"turn":1}`, 1: `step/start {"turn":1,"step":1}`,
			n - 2: `step/end {"turn":1,"step":1}`, n - 1: `turn/end {"turn":1,"reason":{"kind":"completed"}}`,
		}
		for seq := range n {
			kind, data, framing := strings.Cut(frame[seq], " ")
			if !framing {
				kind = "tool/call"
				data = fmt.Sprintf(`{"turn":1,"step":1,"callId":"call_%016x%08x","name":"bash","arguments":"{\"command\":\"%s\"}"}`,
					rng.Uint64(), rng.Uint32(), randomCommand(rng))
			}
			if !yield(fmt.Appendf(nil, `{"type":%q,"seq":%d,"time":%d,"data":%s}`, kind, seq, 1_800_000_000_000+7*seq, data)) {
				return
			}
		}
	}
}

func randomCommand(rng *rand.Rand) []byte {
	const length = 130
	command := make([]byte, 0, length+20)
	for len(command) < length {
		if command = append(command, vocabulary[rng.IntN(len(vocabulary))]...); rng.IntN(4) == 0 {
			command = strconv.AppendInt(append(command, '/'), rng.Int64N(36*36*36), 36)
		}
		command = append(command, ' ')
	}
	return command[:length]
}

func writeRecords(path string, n int) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	w := bufio.NewWriter(file)
	for record := range records(n) {
		_, _ = w.Write(append(record, '\n')) // a failure shows in the flush
	}
	return errors.Join(w.Flush(), file.Close())
}
