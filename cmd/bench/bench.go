package main

import (
	_ "embed"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"log"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"syscall"
)

var (
	//go:embed peers/package.json
	peerManifest []byte
	//go:embed peers/dsh.mjs
	dshDriver []byte
)

// A bench is one run.
type bench struct {
	dir     string
	samples int
	records int
	peers   string // the folder with their node_modules
}

// must ends the run on an error, by a panic, so that the rows read as plain arithmetic.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}

func (b *bench) run(only *regexp.Regexp) (rows []row, err error) {
	defer func() {
		if p := recover(); p != nil {
			err = fmt.Errorf("%v", p)
		}
	}()
	b.dir = must(os.MkdirTemp(b.dir, "belay-bench-"))
	defer os.RemoveAll(b.dir)
	b.fetchPeers()
	for _, group := range groups {
		if only.MatchString(group.name) {
			log.Print("measuring: ", group.name)
			rows = append(rows, group.measure(b)...)
		}
	}
	return rows, nil
}

// fetchPeers installs the peers by name, in a folder that later runs use again.
func (b *bench) fetchPeers() {
	b.peers = filepath.Join(must(os.UserCacheDir()), "belay-bench")
	must(0, errors.Join(os.MkdirAll(b.peers, 0o755),
		os.WriteFile(filepath.Join(b.peers, "package.json"), peerManifest, 0o644),
		os.WriteFile(filepath.Join(b.peers, "dsh.mjs"), dshDriver, 0o644)))
	output(exec.Command("npm", "install", "--prefix", b.peers, "--omit=dev", "--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"))
}

func output(cmd *exec.Cmd) []byte {
	cmd.Stderr = os.Stderr
	out, err := cmd.Output()
	if err != nil {
		err = fmt.Errorf("%v: %w", cmd, err)
	}
	return must(out, err)
}

func (b *bench) newDir() string { return must(os.MkdirTemp(b.dir, "")) }

// A job is a piece of work that any contender can be given.
type job struct {
	Kind     string `json:"kind"`
	Dir      string `json:"dir"`   // the store; if empty, each sample gets a new one
	Input    string `json:"input"` // a file of records, or a workspace
	Sessions int    `json:"sessions"`
	Records  int    `json:"records"` // of each session, or how many commands
	Batch    int    `json:"batch"`

	Contender string `json:"contender"`
}

// A sample is what a job took.
type sample struct {
	Seconds   float64 `json:"seconds"`
	Median    float64 `json:"median"` // of one operation, in seconds
	PeakBytes float64 `json:"peakBytes"`
}

func (j job) by(contender string) job {
	j.Contender = contender
	return j
}

func (j job) in(dir string) job {
	j.Dir = dir
	return j
}

func (b *bench) do(j job) (s sample) {
	if j.Dir == "" {
		j.Dir = b.newDir()
		defer os.RemoveAll(j.Dir)
	}
	spec := string(must(json.Marshal(j)))
	cmd := exec.Command(must(os.Executable()), "--job", spec)
	if j.Contender == "dsh" {
		cmd = exec.Command("node", "--max-old-space-size=8192", filepath.Join(b.peers, "dsh.mjs"), spec)
	}
	syscall.Sync() // so that nobody pays for the one before
	must(0, json.Unmarshal(output(cmd), &s))
	return s
}

// race has the jobs take turns, and returns the medians of each one's samples.
func (b *bench) race(jobs ...job) []sample {
	seconds, medians, peaks := make([][]float64, len(jobs)), make([][]float64, len(jobs)), make([][]float64, len(jobs))
	for range b.samples {
		for i, j := range jobs {
			s := b.do(j)
			seconds[i], medians[i], peaks[i] = append(seconds[i], s.Seconds), append(medians[i], s.Median), append(peaks[i], s.PeakBytes)
		}
	}
	results := make([]sample, len(jobs))
	for i := range jobs {
		results[i] = sample{median(seconds[i]), median(medians[i]), median(peaks[i])}
	}
	return results
}

func median(values []float64) float64 {
	slices.Sort(values)
	return values[len(values)/2]
}

// sizeOf returns the length of all the files in a folder.
func sizeOf(dir string) (size float64) {
	must(0, filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			size += float64(must(entry.Info()).Size())
		}
		return err
	}))
	return size
}
