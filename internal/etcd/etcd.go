// Package etcd checks that etcd answers, and removes the keys of ranks that died. NIXL does neither. The
// package uses the JSON gateway that etcd serves beside gRPC.
package etcd

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/url"
	"os"
	"strings"
	"time"
)

// Endpoints returns NIXL_ETCD_ENDPOINTS, or else port 2379 of a host, as URLs
// joined by commas.
func Endpoints(host string) string {
	var urls []string
	for _, endpoint := range strings.FieldsFunc(os.Getenv("NIXL_ETCD_ENDPOINTS"), func(r rune) bool { return strings.ContainsRune(",; \t", r) }) {
		if !strings.Contains(endpoint, "://") {
			endpoint = "http://" + endpoint
		}
		urls = append(urls, strings.TrimRight(endpoint, "/"))
	}
	if urls == nil {
		return "http://" + net.JoinHostPort(host, "2379")
	}
	return strings.Join(urls, ",")
}

// Check makes sure that some endpoint serves reads.
func Check(endpoints, prefix string, limit time.Duration) error {
	if err := call(endpoints, "range", prefix, limit); err != nil {
		return fmt.Errorf("etcd at %s does not answer: %w; start it, set NIXL_ETCD_ENDPOINTS, or leave out --use-etcd", endpoints, err)
	}
	return nil
}

// KeysLeft starts the warning that a record gets when Remove fails.
const KeysLeft = "keys may be left"

// Remove deletes every key under a prefix, and no other.
func Remove(endpoints, prefix string, limit time.Duration) error {
	if err := call(endpoints, "deleterange", prefix, limit); err != nil {
		return fmt.Errorf("%s under %s/ in etcd at %s: %w", KeysLeft, prefix, endpoints, err)
	}
	return nil
}

// call asks each endpoint in turn to act on the keys under a prefix.
func call(endpoints, operation, prefix string, limit time.Duration) (err error) {
	// The range ends at the byte after the slash.
	body, err := json.Marshal(map[string][]byte{"key": []byte(prefix + "/"), "range_end": []byte(prefix + "0")})
	if err != nil {
		return err
	}
	urls := strings.Split(endpoints, ",")
	for _, endpoint := range urls {
		if err = post(endpoint+"/v3/kv/"+operation, body, limit/time.Duration(len(urls))); err == nil {
			return nil
		}
	}
	return err
}

func post(address string, body []byte, limit time.Duration) error {
	// No proxy: etcd is on the cluster's own network.
	client := http.Client{Timeout: limit, Transport: &http.Transport{DisableKeepAlives: true}}
	response, err := client.Post(address, "application/json", bytes.NewReader(body))
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("no reply within %v", limit)
	}
	if failure, ok := errors.AsType[*url.Error](err); ok {
		return failure.Err
	}
	if err != nil {
		return err
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return fmt.Errorf("it replied %q; etcd 3.4 or later is needed", response.Status)
	}
	return nil
}
