package systest

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
	"go.yaml.in/yaml/v3"

	"epbench/internal/testenv"
)

func manifestText() string { return readText(script("kubernetes/job.yaml")) }

func documents[T any](t *testing.T, text string) (all []T) {
	t.Helper()
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for {
		var document T
		err := decoder.Decode(&document)
		if errors.Is(err, io.EOF) {
			return all
		}
		check(t, err)
		all = append(all, document)
	}
}

// kubernetesSchema reads one type from Kubernetes' OpenAPI files. It forbids unknown
// fields, as the API server does for kubectl.
func kubernetesSchema(t *testing.T, file, name string) *jsonschema.Resolved {
	t.Helper()
	var api struct {
		Components struct{ Schemas map[string]*jsonschema.Schema }
	}
	text := strings.ReplaceAll(readText(testenv.Built(t, "kubernetes/"+file)), "#/components/schemas/", "#/$defs/")
	check(t, json.Unmarshal([]byte(text), &api))
	for _, schema := range api.Components.Schemas {
		if schema.Properties != nil {
			schema.AdditionalProperties = &jsonschema.Schema{Not: &jsonschema.Schema{}}
		}
	}
	resolved, err := (&jsonschema.Schema{Ref: "#/$defs/" + name, Defs: api.Components.Schemas}).Resolve(nil)
	check(t, err)
	return resolved
}

func TestManifestFitsKubernetesSchema(t *testing.T) {
	t.Parallel()
	schemas := map[string]*jsonschema.Resolved{
		"v1 Service":   kubernetesSchema(t, "api__v1_openapi.json", "io.k8s.api.core.v1.Service"),
		"batch/v1 Job": kubernetesSchema(t, "apis__batch__v1_openapi.json", "io.k8s.api.batch.v1.Job"),
	}
	validate := func(text string) (err error) {
		for _, object := range documents[map[string]any](t, text) {
			schema := schemas[fmt.Sprint(object["apiVersion"], " ", object["kind"])]
			if schema == nil {
				t.Fatalf("no schema for %v", object)
			}
			err = errors.Join(err, schema.Validate(object))
		}
		return err
	}
	check(t, validate(manifestText()))
	for _, mistake := range [][2]string{{"clusterIP:", "clusterIp:"}, {"subdomain:", "subDomain:"}, {`value: "2"`, "value: 2"}} {
		if validate(strings.Replace(manifestText(), mistake[0], mistake[1], 1)) == nil {
			t.Errorf("the schema accepts %q for %q", mistake[1], mistake[0])
		}
	}
}

// A manifestObject has the fields of a Service or a Job that decide how pods find each other.
type manifestObject struct {
	Metadata struct{ Name string }
	Spec     struct {
		ClusterIP                string `yaml:"clusterIP"`
		Selector                 map[string]string
		CompletionMode           string `yaml:"completionMode"`
		Completions, Parallelism int
		Template                 struct {
			Spec struct {
				Subdomain  string
				Containers []struct {
					Args []string
					Env  []struct{ Name, Value string }
				}
			}
		}
	}
}

// An indexedJob starts processes as Kubernetes would start the manifest's pods. A file stands in for the cluster's DNS.
type indexedJob struct {
	manifestObject
	t      *testing.T
	folder string
}

func newIndexedJob(t *testing.T) indexedJob {
	t.Helper()
	objects := documents[manifestObject](t, manifestText())
	equal(t, "objects", len(objects), 2)
	service, k := objects[0], indexedJob{objects[1], t, t.TempDir()}
	equal(t, "completion mode", k.Spec.CompletionMode, "Indexed")
	equal(t, "pods that run at once", k.Spec.Parallelism, k.Spec.Completions)
	equal(t, "the service's address", service.Spec.ClusterIP, "None")
	equal(t, "the service's pods", fmt.Sprint(service.Spec.Selector), fmt.Sprint(map[string]string{"job-name": k.Metadata.Name}))
	equal(t, "subdomain", k.Spec.Template.Spec.Subdomain, service.Metadata.Name)
	k.write("nsswitch.conf", "hosts: files\n")
	k.write("hosts", "")
	return k
}

func (k indexedJob) write(name, text string) {
	check(k.t, os.WriteFile(filepath.Join(k.folder, name), []byte(text), 0o644))
}

func (k indexedJob) startPod(index int, flags ...string) *job {
	k.t.Helper()
	container := only(k.t, k.Spec.Template.Spec.Containers)
	c := command{env: []string{fmt.Sprint("JOB_COMPLETION_INDEX=", index)}}
	for _, variable := range container.Env {
		c.env = append(c.env, variable.Name+"="+variable.Value)
	}
	names := fmt.Sprintf("mount --bind %[1]q/hosts /etc/hosts && mount --bind %[1]q/nsswitch.conf /etc/nsswitch.conf", k.folder)
	return c.within(unshare(k.t, "--mount", names)...).start(k.t, append(container.Args, flags...)...)
}

func TestIndexedJobJoinsOnceItsNameResolves(t *testing.T) {
	testenv.Slow(t)
	t.Parallel()
	k := newIndexedJob(t)
	const shape = small + " " + brief + " --device=cpu --num-processes=1"
	var pods []*job
	for index := range k.Spec.Completions {
		pods = append(pods, k.startPod(index, shape))
	}
	// By the time that this one has given up, the others have looked for the name in vain too.
	matches(t, k.startPod(1, noTimeout, "--join-timeout=2s").wantExit(1).stderr(), `did not find task 0 .* within 2s: .*no such host.*--join-timeout`)
	k.write("hosts", fmt.Sprintf("127.0.0.1 %s-0.%s\n", k.Metadata.Name, k.Spec.Template.Spec.Subdomain))
	wantJoined(t, pods[0], pods[1:]...)
}

func TestIndexedJobWaitsLongerThanTheTimeout(t *testing.T) {
	t.Parallel()
	pod := newIndexedJob(t).startPod(1, "--timeout=200ms")
	pod.until("a notice", func() bool { return strings.HasSuffix(pod.stderr(), "\n") })
	equal(t, "the notice", pod.stderr(), "epbench: still waiting for the other nodes, for up to 10m0s (--join-timeout)\n")
}
