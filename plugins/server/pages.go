package server

import (
	"context"
	"encoding/json"

	"github.com/belay/belay/engine"
)

// Transcripts and events go out in pages that the client asks for, so a slow
// reader makes the server hold nothing and wait for nothing.

// pageSize is the size at which a page takes no more.
const pageSize = 1 << 20

func (r request) read(ctx context.Context, p *readParams) (recordsPage, error) {
	page, size := recordsPage{Records: [][]byte{}}, 0
	for record, err := range r.server.engine.Transcript(ctx, p.Session, p.From, p.Limit) {
		if err != nil && size == 0 {
			return page, err
		}
		// An error ends this page, and comes alone as the next.
		if page.More = err != nil || size >= pageSize; page.More {
			break
		}
		page.Records, size = append(page.Records, record), size+len(record)+4
	}
	return page, nil
}

func (r request) events(ctx context.Context, p *eventsParams) (eventsPage[json.RawMessage], error) {
	page, size := eventsPage[json.RawMessage]{Events: []json.RawMessage{}}, 0
	query := engine.Query{Session: p.Session, After: p.After, Follow: p.Wait}
	if p.Wait {
		for _, err := range r.server.engine.Events(ctx, query) {
			if err != nil {
				return page, err
			}
			break
		}
		query.Follow = false
	}
	for event, err := range r.server.engine.Events(ctx, query) {
		var line []byte
		if err == nil {
			line, err = marshal(event)
		}
		if err != nil && size == 0 {
			return page, err
		}
		if page.More = err != nil || size >= pageSize; page.More {
			break
		}
		page.Events, size = append(page.Events, line), size+len(line)
	}
	return page, nil
}
