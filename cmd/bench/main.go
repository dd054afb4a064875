// Bench measures Belay beside its peers, in one run, with durability on.
//
//	go -C cmd/bench run . [--json] [--only REGEXP]
//
// Each sample is taken in a new process, the contenders take turns, and a figure
// is the median of its samples. It needs Node 22.19 or later and npm, with which
// it fetches the peers, a C compiler for SQLite, git and bubblewrap.
// docs/performance.md has the method of each row.
package main

import (
	"encoding/json"
	"flag"
	"fmt"
	"log"
	"os"
	"regexp"
	"text/tabwriter"
)

func main() {
	log.SetFlags(0)
	var (
		b      bench
		asJSON = flag.Bool("json", false, "print JSON Lines")
		only   = flag.String("only", "", "run only the groups whose names match this: append, history, list, size, rollback, command")
		job    = flag.String("job", "", "take one sample, as the bench has itself do")
	)
	flag.StringVar(&b.dir, "dir", os.TempDir(), "where to work; it must be on a real disk")
	flag.IntVar(&b.samples, "samples", 5, "samples of each figure")
	flag.IntVar(&b.records, "records", 1_000_000, "records in a long session; the longest has ten times as many")
	flag.Parse()
	if *job != "" {
		check(doJob(*job))
		return
	}
	pattern, err := regexp.Compile(*only)
	check(err)
	rows, err := b.run(pattern)
	check(err)
	check(report(rows, *asJSON))
}

func check(err error) {
	if err != nil {
		log.Fatal("bench: ", err)
	}
}

// A row compares Belay with one peer. Ratio is above 1 where Belay is the better.
type row struct {
	Work     string  `json:"work"`
	Unit     string  `json:"unit"`
	Ours     float64 `json:"ours"`
	PeerName string  `json:"peerName"`
	Peer     float64 `json:"peer"`
	Ratio    float64 `json:"ratio"`
	Target   float64 `json:"target,omitzero"` // the least ratio that is good enough
}

const perSecond = "/s"

func compare(work, unit string, ours float64, peerName string, peer, target float64) row {
	ratio := peer / ours
	if unit == perSecond {
		ratio = ours / peer
	}
	return row{work, unit, ours, peerName, peer, ratio, target}
}

func report(rows []row, asJSON bool) error {
	if asJSON {
		for _, r := range rows {
			if err := json.NewEncoder(os.Stdout).Encode(r); err != nil {
				return err
			}
		}
		return nil
	}
	w := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, "WORK\tBELAY\tPEER\t\tRATIO\tTARGET")
	for _, r := range rows {
		target := ""
		if r.Target != 0 {
			if target = figure(r.Target) + "x"; r.Ratio < r.Target {
				target += " MISSED"
			}
		}
		fmt.Fprintf(w, "%s\t%s %s\t%s %s\t%s\t%sx\t%s\n", r.Work, figure(r.Ours), r.Unit, figure(r.Peer), r.Unit, r.PeerName, figure(r.Ratio), target)
	}
	return w.Flush()
}

func figure(x float64) string {
	if x >= 100 {
		return fmt.Sprintf("%.0f", x)
	}
	return fmt.Sprintf("%.3g", x)
}
