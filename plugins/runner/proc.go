package runner

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// A procStat is what /proc says of a process.
type procStat struct {
	pid, parent, session int
	zombie               bool
}

func readStat(pid int) (procStat, error) {
	line, err := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/stat")
	if err != nil {
		return procStat{}, err
	}
	// The name comes first, in brackets, and may hold anything.
	fields := strings.SplitN(string(line[bytes.LastIndexByte(line, ')')+1:]), " ", 6)
	if len(fields) < 6 {
		return procStat{}, fmt.Errorf("/proc/%d/stat is cut short", pid)
	}
	p := procStat{pid: pid, zombie: fields[1] == "Z"}
	p.parent, _ = strconv.Atoi(fields[2])
	p.session, _ = strconv.Atoi(fields[4])
	return p, nil
}

func numberedEntries(folder string) (numbers []int, err error) {
	entries, err := os.ReadDir(folder)
	for _, entry := range entries {
		if n, err := strconv.Atoi(entry.Name()); err == nil {
			numbers = append(numbers, n)
		}
	}
	return numbers, err
}

// descendants returns the processes beneath leader, or in its session: that
// still finds the orphans of a runner that was killed.
func descendants(leader int) (found []int) {
	pids, _ := numberedEntries("/proc")
	children := map[int][]int{}
	for _, pid := range pids {
		if p, err := readStat(pid); err == nil && pid != leader {
			if p.session == leader {
				p.parent = leader
			}
			children[p.parent] = append(children[p.parent], pid)
		}
	}
	found = children[leader]
	for i := 0; i < len(found); i++ {
		found = append(found, children[found[i]]...)
		delete(children, found[i])
	}
	return found
}

// killAll kills what descends from leader until none of it is alive, and gives
// up on what cannot die. A listing of /proc misses a process that is born while
// it is made, so one that finds nothing proves nothing: gone has the last word.
func killAll(leader int, gone func(cleanRounds int) bool) {
	for round, clean := 0, 0; round < 1000; round++ {
		clean++
		for _, pid := range descendants(leader) {
			if p, err := readStat(pid); unix.Kill(pid, unix.SIGKILL) == nil && err == nil && !p.zombie {
				clean = 0
			}
		}
		if gone(clean) {
			return
		}
		time.Sleep(time.Millisecond)
	}
}

// Ancestors returns the processes above pid, nearest first, as far as /proc
// shows them. It fails if pid itself is gone.
func Ancestors(pid int) ([]int, error) {
	var previous []int
	for {
		ancestors, complete := climb(pid)
		switch {
		case !complete && ancestors == nil:
			return nil, fmt.Errorf("process %d is gone", pid)
		// An ancestor that has just died is not met again; a hidden one is.
		case complete || slices.Equal(ancestors, previous):
			return ancestors, nil
		}
		previous = ancestors
	}
}

func climb(pid int) (ancestors []int, complete bool) {
	for {
		p, err := readStat(pid)
		if err != nil || p.parent == 0 || slices.Contains(ancestors, p.parent) {
			return ancestors, err == nil && p.parent == 0
		}
		pid, ancestors = p.parent, append(ancestors, p.parent)
	}
}

// Is reports whether a process is a runner, and if so, whether a sandbox's.
func Is(pid int) (runner, confined bool) {
	line, _ := os.ReadFile("/proc/" + strconv.Itoa(pid) + "/cmdline")
	_, args, _ := strings.Cut(string(line), "\x00")
	confined = args == confinedArg+"\x00"
	return confined || args == unconfinedArg+"\x00", confined
}
