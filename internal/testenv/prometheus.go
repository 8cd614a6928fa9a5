package testenv

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
)

// Prometheus starts a real Prometheus on loopback with a file of rules, and returns its URL.
// It scrapes a real node_exporter, which serves only the .prom files in a folder.
func Prometheus(t testing.TB, rules, folder string) (url string) {
	t.Helper()
	Slow(t)
	urls := freeURLs(t, 2)
	server, exporter := strings.TrimPrefix(urls[0], "http://"), strings.TrimPrefix(urls[1], "http://")
	serve(t, exec.Command(Built(t, "prometheus/usr/bin/prometheus-node-exporter"), "--web.listen-address="+exporter,
		"--web.disable-exporter-metrics", "--collector.disable-defaults", "--collector.textfile", "--collector.textfile.directory="+folder), urls[1])

	config := filepath.Join(t.TempDir(), "prometheus.yml")
	text := fmt.Appendf(nil, `
global: {scrape_interval: 250ms, evaluation_interval: 250ms}
rule_files: [%q]
scrape_configs: [{job_name: node, static_configs: [{targets: [%q]}]}]
`, rules, exporter)
	if err := os.WriteFile(config, text, 0o600); err != nil {
		t.Fatal(err)
	}
	serve(t, exec.Command(Built(t, "prometheus/usr/bin/prometheus"), "--web.listen-address="+server,
		"--config.file="+config, "--storage.tsdb.path="+t.TempDir()), urls[0]+"/-/ready")
	return urls[0]
}
