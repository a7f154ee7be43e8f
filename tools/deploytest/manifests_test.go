// Package deploytest checks the manifests in deploy/ against their published schemas, and against each other.
// It needs the Go module proxy, from which the schemas come.
package deploytest

import (
	"errors"
	"io"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"
)

// readManifests returns the text of every file in deploy/, by its path there.
func readManifests(t *testing.T) map[string]string {
	t.Helper()
	const folder = "../../deploy/"
	files := map[string]string{}
	err := filepath.WalkDir(folder, func(path string, entry os.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		text, err := os.ReadFile(path)
		files[strings.TrimPrefix(filepath.ToSlash(path), folder)] = string(text)
		return err
	})
	must(t, err)
	return files
}

// check returns what is wrong with the files, or nil.
func check(schemas *schemas, files map[string]string) error {
	var all cluster
	for _, name := range slices.Sorted(maps.Keys(files)) {
		objects, err := parseYAML(files[name])
		if err != nil {
			return err
		}
		all = append(all, objects...)
	}
	for _, object := range all {
		if err := schemas.validate(object); err != nil {
			return err
		}
	}
	return all.check()
}

func parseYAML(text string) (documents []node, err error) {
	decoder := yaml.NewDecoder(strings.NewReader(text))
	for {
		var document any
		if err := decoder.Decode(&document); errors.Is(err, io.EOF) {
			return documents, nil
		} else if err != nil {
			return nil, err
		}
		documents = append(documents, node{document})
	}
}

// A fault replaces the first old in a file by new. The error must then hold want.
type fault struct{ file, old, new, want string }

const (
	pool     = "common/pool.yaml"
	picker   = "common/picker.yaml"
	cache    = "common/cache.yaml"
	replicas = "replicas.yaml"
	group    = "group.yaml"
)

var faults = []fault{
	// Against the schemas.
	{replicas, "apps/v1", "apps/v1beta1", "no schema"},
	{replicas, "livenessProbe", "lifenessProbe", "lifenessProbe"},
	{replicas, "replicas: 2", "replicas: two", "type:"},
	{replicas, "replicas: 2", "replicas: 2\n  replicas: 3", "already defined"},
	{replicas, ", mountPath: /cache", "", "required:"},
	{replicas, "containerPort: 8080", "containerPort: 8080, protocol: HTTP", "enum:"},
	{cache, "ReadWriteMany", "ReadWriteAll", "enum:"},
	{picker, "verbs:", "verb:", `"verb"`},
	{pool, "[Ingress]", "[Inbound]", "enum:"},
	{pool, "PathPrefix", "Prefix", "enum:"},
	{pool, "request: 0s", "request: 1day", "pattern:"},
	{pool, "FailOpen", "Open", "enum:"},
	{pool, "- number: 8080", "- number: 80800", "maximum:"},
	{pool, "  targetPorts:\n    - number: 8080\n", "", "required:"},
	{group, "  labels:", "  label:", `"label"`},
	{group, "  name: weft-group", "  nam: weft-group", `"nam"`},
	{group, "size: 2", "pods: 2", `"pods"`},
	{group, "RecreateGroupOnPodRestart", "RecreateGroup", "enum:"},
	{group, "memory: 64Gi", "memory: 64GB", "pattern:"},
	{group, "command: [/weft, serve]", "imagePullPolicy: Seldom", "enum:"},

	// Against each other.
	{pool, "          name: weft\n", "          name: other\n", "InferencePool other"},
	{pool, "    name: weft-picker", "    name: other", "Service other"},
	{pool, "number: 9002", "number: 9003", "has no port 9003"},
	{pool, "- number: 8080", "- number: 8000", "the pool's port"},
	{pool, "- port: 8080", "- port: 8000", "cannot reach"},
	{pool, "app: weft-picker", "app: other", "cannot reach"},
	{pool, "- name: inference-gateway", "- name: other", "cannot reach"},
	{picker, "--pool-name=weft", "--pool-name=other", "picks for"},
	{picker, "  selector:\n    app: weft-picker", "  selector:\n    app: other", "selects no pod"},
	{picker, "targetPort: ext-proc", "targetPort: other", "has no port other"},
	{picker, "serviceAccountName: weft-picker", "serviceAccountName: other", "ServiceAccount other"},
	{picker, "  kind: Role\n  name: weft-picker", "  kind: Role\n  name: other", "Role other"},
	{replicas, "app: weft-replica", "app: other", "its own pods"},
	{replicas, "pool: weft", "pool: other", "servers, and only them"},
	{replicas, "-addr=:8080", "-addr=:8000", "the pool's port"},
	{replicas, "path: /healthz", "path: /health", "must get /healthz"},
	{replicas, "port: http", "port: web", "must get /healthz"},
	{replicas, "-drain-timeout=2m", "-drain-timeout=3m", "grace period"},
	{replicas, "claimName: weft-models", "claimName: other", "PersistentVolumeClaim other"},
	{replicas, "{name: models,", "{name: other,", "no volume other"},
	{group, "app: weft-group\n      spec:", "app: weft-group\n          pool: weft\n      spec:", "servers, and only them"},
	{group, "size: 2", "size: 3", "-ranks"},
	{group, "nvidia.com/gpu: 4", "nvidia.com/gpu: 2", "-gpus"},
	{group, "INDEX * 4", "INDEX * 2", "first rank"},
	{group, "-leader=:7070", "-leader=:7071", "-leader"},
	{group, "3.3-70B", "3.1-70B", "differ in -m"},
	{group, "WEFT_GROUP_KEY", "WEFT_KEY", "WEFT_GROUP_KEY"},
	{group, "              app: weft-group", "              app: other", "cannot reach"},
	{group, "      app: weft-group\n  policyTypes", "      app: other\n  policyTypes", "open to"},
}

func TestManifests(t *testing.T) {
	schemas, files := loadSchemas(t), readManifests(t)
	must(t, check(schemas, files))
	for _, f := range faults {
		faulty := maps.Clone(files)
		faulty[f.file] = strings.Replace(files[f.file], f.old, f.new, 1)
		if err := check(schemas, faulty); err == nil || !strings.Contains(err.Error(), f.want) {
			t.Errorf("with %q for %q in %s, want an error with %q, got: %v", f.new, f.old, f.file, f.want, err)
		}
	}
}
