package tree

import (
	"bytes"
	"encoding/binary"
	"errors"
	"strconv"
	"strings"

	"golang.org/x/sys/unix"
)

// A hint says where beneath a path something has happened.
type hint struct {
	all     bool // anywhere: look at every file
	touched bool // to this very file: read it, whatever its stamp says
	below   map[string]*hint

	indexChanged bool // at the root: some git index has
}

var everywhere = &hint{all: true}

func (h *hint) at(relative string) *hint {
	for name := range strings.SplitSeq(relative, "/") {
		if name == "" {
			continue
		}
		if h.below == nil {
			h.below = map[string]*hint{}
		}
		if h.below[name] == nil {
			h.below[name] = new(hint)
		}
		h = h.below[name]
	}
	return h
}

// child returns the hint for an entry of a folder that is being listed.
func (h *hint) child(name string) *hint {
	if below := h.below[name]; below != nil {
		return &hint{all: true, touched: below.touched, below: below.below}
	}
	return everywhere
}

// A watcher collects hints from inotify. The kernel queues them between scans,
// so nothing runs while nothing is asked. A nil watcher knows nothing.
type watcher struct {
	fd      int
	folders map[int32]string // by watch, relative to the root
	failed  bool             // a folder could not be watched
}

func newWatcher() *watcher {
	fd, err := unix.InotifyInit1(unix.IN_NONBLOCK | unix.IN_CLOEXEC)
	if err != nil {
		return nil
	}
	return &watcher{fd: fd, folders: map[int32]string{}}
}

func (w *watcher) close() {
	if w != nil {
		go unix.Close(w.fd) //nolint:errcheck // it waits for the kernel, for milliseconds
	}
}

const (
	replaced = unix.IN_CREATE | unix.IN_DELETE | unix.IN_MOVED_FROM | unix.IN_MOVED_TO
	watched  = replaced | unix.IN_MODIFY | unix.IN_CLOSE_WRITE | unix.IN_ATTRIB | unix.IN_ONLYDIR | unix.IN_EXCL_UNLINK
)

// add watches an open folder. It must come before the folder is listed.
func (w *watcher) add(folder int, relative string) {
	if w == nil || w.failed {
		return
	}
	watch, err := unix.InotifyAddWatch(w.fd, "/proc/self/fd/"+strconv.Itoa(folder), watched)
	w.folders[int32(watch)], w.failed = relative, err != nil
}

// drain returns what has happened since it was last called.
func (w *watcher) drain() *hint {
	root := &hint{all: w == nil}
	buf := chunks.Get().(*[chunkSize]byte)
	defer chunks.Put(buf)
	// One read takes all of a full queue, unless its names are long. The bound is for a writer that never rests.
	for round := 0; w != nil; round++ {
		n, err := unix.Read(w.fd, buf[:])
		if n <= 0 || round == 16 {
			root.all = root.all || !errors.Is(err, unix.EAGAIN)
			break
		}
		for events := buf[:n]; len(events) > 0; {
			watch, mask := int32(binary.NativeEndian.Uint32(events)), binary.NativeEndian.Uint32(events[4:])
			end := unix.SizeofInotifyEvent + binary.NativeEndian.Uint32(events[12:])
			w.note(root, watch, mask, string(bytes.TrimRight(events[unix.SizeofInotifyEvent:end], "\x00")))
			events = events[end:]
		}
		if n < chunkSize/2 {
			break
		}
	}
	return root
}

func (w *watcher) note(root *hint, watch int32, mask uint32, name string) {
	folder, known := w.folders[watch]
	switch {
	case mask&(unix.IN_Q_OVERFLOW|unix.IN_UNMOUNT) != 0:
		root.all = true
	case !known:
	case mask&unix.IN_IGNORED != 0:
		delete(w.folders, watch)
		root.at(folder).all = true
	default:
		h := root.at(folder + "/" + name)
		h.touched, h.all = true, h.all || mask&replaced != 0
		root.indexChanged = root.indexChanged || name == "index"
		if name == ".gitignore" { // which decides what is regenerable
			root.at(folder).all = true
		}
	}
}
