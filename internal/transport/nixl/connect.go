package nixl

import (
	"encoding/json"
	"fmt"

	"epbench/nixl"
)

// A peerInfo is what a rank tells its peers.
type peerInfo struct {
	Windows  []nixl.Address
	Metadata []byte // empty where it goes through etcd
}

func (w *writer) Connect() error { return w.Admit(w.Peers) }

func (w *writer) Admit(peers []int) error {
	mine, err := w.peerInfo()
	if err != nil {
		return err
	}
	cards, err := w.Group.Allgather(mine)
	if err != nil {
		return err
	}
	for _, peer := range peers {
		if err := w.load(peer, cards[peer]); err != nil {
			return fmt.Errorf("load the metadata of rank %d: %w", peer, err)
		}
	}
	if w.Etcd != nil {
		return w.agent.Fetch(peers...)
	}
	return nil
}

func (w *writer) peerInfo() (encoded []byte, err error) {
	c := peerInfo{Windows: w.windows}
	switch {
	case w.Etcd == nil:
		c.Metadata, err = w.agent.Metadata()
	case !w.published: // and it stays there for a reconnect
		w.published, err = true, w.agent.Publish()
	}
	if err != nil {
		return nil, err
	}
	return json.Marshal(c)
}

func (w *writer) load(peer int, encoded []byte) error {
	var c peerInfo
	if err := json.Unmarshal(encoded, &c); err != nil {
		return err
	}
	w.remote[peer] = c.Windows
	if w.Etcd == nil {
		if _, err := w.agent.Connect(c.Metadata); err != nil {
			return err
		}
	}
	return w.Group.Working()
}
