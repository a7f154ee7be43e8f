package deploytest

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/google/jsonschema-go/jsonschema"
)

// The Go modules whose files hold the schemas. docs/deployment.md names their releases too.
const (
	kubernetes         = "k8s.io/kubernetes@v1.37.2"
	gatewayAPI         = "sigs.k8s.io/gateway-api@v1.6.3"
	inferenceExtension = "sigs.k8s.io/gateway-api-inference-extension@v1.6.2"
	leaderWorkerSet    = "sigs.k8s.io/lws@v0.10.0"
)

// schemas is one JSON Schema, of an object with a member for each kind, named as in "apps/v1 Deployment".
type schemas struct{ resolved *jsonschema.Resolved }

func (s *schemas) validate(object node) error {
	kind := fmt.Sprintf("%s %s", object.at("apiVersion"), object.at("kind"))
	if s.resolved.Schema().Properties[kind] == nil {
		return fmt.Errorf("there is no schema for %s", kind)
	}
	if err := s.resolved.Validate(map[string]any{kind: object.value}); err != nil {
		return fmt.Errorf("%s: %w", object.at("metadata.name"), err)
	}
	return nil
}

func loadSchemas(t *testing.T) *schemas {
	t.Helper()
	types, kinds := builtInTypes(t), map[string]any{}
	for name, schema := range types {
		for _, id := range (node{schema}).at("x-kubernetes-group-version-kind").items() {
			kinds[kindName(id.at("group"), id.at("version"), id.at("kind"))] = reference(name)
		}
	}
	for module, file := range map[string]string{
		gatewayAPI:         "config/crd/standard/gateway.networking.k8s.io_httproutes.yaml",
		inferenceExtension: "config/crd/bases/inference.networking.k8s.io_inferencepools.yaml",
		leaderWorkerSet:    "config/crd/bases/leaderworkerset.x-k8s.io_leaderworkersets.yaml",
	} {
		maps.Copy(kinds, customKinds(t, moduleFile(t, module, file)))
	}
	whole := map[string]any{"$defs": types, "properties": kinds}
	refuseUnknownFields(node{whole})

	text, err := json.Marshal(whole)
	must(t, err)
	var schema jsonschema.Schema
	must(t, json.Unmarshal(text, &schema))
	resolved, err := schema.Resolve(nil)
	must(t, err)
	return &schemas{resolved}
}

func kindName(group, version, kind node) string {
	return path.Join(group.String(), version.String()) + " " + kind.String()
}

func reference(typeName string) any { return map[string]any{"$ref": "#/$defs/" + typeName} }

// builtInTypes returns the schemas of Kubernetes' own types, by name.
func builtInTypes(t *testing.T) map[string]any {
	types := map[string]any{}
	for _, group := range []string{"api__v1", "apis__apps__v1", "apis__networking.k8s.io__v1", "apis__rbac.authorization.k8s.io__v1"} {
		text := moduleFile(t, kubernetes, "api/openapi-spec/v3/"+group+"_openapi.json")
		var openAPI node
		must(t, json.Unmarshal([]byte(strings.ReplaceAll(text, "#/components/schemas/", "#/$defs/")), &openAPI.value))
		maps.Copy(types, openAPI.at("components.schemas").members())
	}
	addEnums(t, types, moduleFile(t, kubernetes, "pkg/generated/openapi/zz_generated.openapi.go"))
	return types
}

var (
	typeLine  = regexp.MustCompile(`^func schema_(\w+)\(`)
	fieldLine = regexp.MustCompile(`^\t+"(\w+)": \{`)
	enumLine  = regexp.MustCompile(`^\t+Enum: +\[\]interface\{\}\{(.*)\},`)
)

// addEnums restores what Kubernetes leaves out of its OpenAPI files. An API server has them from this generated Go source.
func addEnums(t *testing.T, types map[string]any, source string) {
	toTypeName := strings.NewReplacer("k8sio", "io.k8s", "_", ".")
	var current, field node
	for line := range strings.Lines(source) {
		if match := typeLine.FindStringSubmatch(line); match != nil {
			current, field = node{types[toTypeName.Replace(match[1])]}, node{}
		} else if match := fieldLine.FindStringSubmatch(line); match != nil {
			field = current.at("properties." + match[1])
		} else if match := enumLine.FindStringSubmatch(line); match != nil && field.exists() {
			var values []any
			must(t, json.Unmarshal([]byte("["+match[1]+"]"), &values))
			if field.at("items").exists() {
				field = field.at("items")
			}
			field.members()["enum"] = values
		}
	}
}

// customKinds returns the schema of each version that a CustomResourceDefinition serves.
func customKinds(t *testing.T, definition string) map[string]any {
	documents, err := parseYAML(definition)
	must(t, err)
	spec, kinds := documents[0].at("spec"), map[string]any{}
	for _, version := range spec.at("versions").items() {
		if version.at("served").value != true {
			continue
		}
		schema := version.at("schema.openAPIV3Schema")
		// A definition leaves its metadata to Kubernetes, and its copy of a pod's schema has no enums.
		schema.at("properties").members()["metadata"] = reference("io.k8s.apimachinery.pkg.apis.meta.v1.ObjectMeta")
		for _, name := range []string{"leaderTemplate", "workerTemplate"} {
			if pod := schema.at("properties.spec.properties.leaderWorkerTemplate.properties." + name); pod.exists() {
				pod.members()["allOf"] = []any{reference("io.k8s.api.core.v1.PodTemplateSpec")}
			}
		}
		kinds[kindName(spec.at("group"), version.at("name"), spec.at("names.kind"))] = schema.value
	}
	return kinds
}

// refuseUnknownFields closes every object that lists its fields, as kubectl's strict validation does.
func refuseUnknownFields(schema node) {
	if schema.at("properties").exists() && !schema.at("additionalProperties").exists() {
		schema.members()["additionalProperties"] = false
	}
	for _, keyword := range []string{"$defs", "properties"} {
		for _, inner := range schema.at(keyword).members() {
			refuseUnknownFields(node{inner})
		}
	}
	for _, keyword := range []string{"items", "additionalProperties"} {
		if inner := schema.at(keyword); inner.exists() {
			refuseUnknownFields(inner)
		}
	}
}

// moduleFile returns a file of a Go module, which it downloads into the module cache if need be.
func moduleFile(t *testing.T, module, file string) string {
	t.Helper()
	download := exec.CommandContext(t.Context(), "go", "mod", "download", "-json", module)
	download.Dir = t.TempDir() // outside this module, whose go.sum would change
	out, err := download.Output()
	if err != nil {
		t.Fatalf("downloading %s: %v\n%s", module, err, out)
	}
	var downloaded struct{ Dir string }
	must(t, json.Unmarshal(out, &downloaded))
	text, err := os.ReadFile(filepath.Join(downloaded.Dir, file))
	must(t, err)
	return string(text)
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}
