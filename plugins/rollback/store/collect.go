package store

import "slices"

// smallPack is the size under which packs are merged, since each run leaves one.
const smallPack = 1 << 20

// Collect removes the objects that are not needed. It calls mark for those that
// are, and keeps as well all that is put from then on, so work can go on beside
// it. Only one may run at a time.
func (s *Store) Collect(mark func() (map[Hash]bool, error)) error {
	s.mu.Lock()
	err := s.sync()
	if p := s.last(); p != nil {
		_ = p.seal() // its index is a cache
	}
	old := slices.Clone(s.packs)
	s.fresh = map[Hash]bool{}
	s.mu.Unlock()
	defer func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.fresh = nil
	}()

	var needed map[Hash]bool
	if err == nil {
		needed, err = mark()
	}
	for i := 0; err == nil && i < len(old); i++ {
		err = s.sweep(old[i], needed)
	}
	return err
}

// sweep moves what is needed out of a pack and removes it, unless all of it is needed.
func (s *Store) sweep(p *pack, needed map[Hash]bool) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	kept := int64(len(packMagic))
	for h, at := range p.all() {
		if needed[h] || s.fresh[h] {
			kept += int64(at.size)
		}
	}
	if kept == p.size && p.size >= smallPack {
		return nil
	}
	for h, at := range p.all() {
		if !needed[h] && !s.fresh[h] {
			continue
		}
		record, err := p.read(at)
		if err == nil && intact(record) { // one that is not is then missing, and is stored anew when it is put
			err = s.append(h, record)
		}
		if err != nil {
			return err
		}
	}
	if err := s.sync(); err != nil {
		return err
	}
	s.packs = slices.DeleteFunc(s.packs, func(other *pack) bool { return other == p })
	return p.remove()
}
