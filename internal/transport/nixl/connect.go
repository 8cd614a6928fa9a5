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
	infos, err := w.Group.Allgather(mine)
	if err != nil {
		return err
	}
	for _, peer := range peers {
		if err := w.load(peer, infos[peer]); err != nil {
			return fmt.Errorf("load the metadata of rank %d: %w", peer, err)
		}
	}
	if w.Etcd != nil {
		return w.agent.Fetch(peers...)
	}
	return nil
}

func (w *writer) peerInfo() (encoded []byte, err error) {
	info := peerInfo{Windows: w.windows}
	switch {
	case w.Etcd == nil:
		info.Metadata, err = w.agent.Metadata()
	case !w.published: // published metadata stays in etcd for a reconnect
		w.published = true
		err = w.agent.Publish()
	}
	if err != nil {
		return nil, err
	}
	return json.Marshal(info)
}

func (w *writer) load(peer int, encoded []byte) error {
	var info peerInfo
	if err := json.Unmarshal(encoded, &info); err != nil {
		return err
	}
	w.remote[peer] = info.Windows
	if w.Etcd == nil {
		if _, err := w.agent.Connect(info.Metadata); err != nil {
			return err
		}
	}
	return w.Group.Working()
}
