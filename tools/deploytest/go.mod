module github.com/weft/weft/tools/deploytest

go 1.26.0

require (
	github.com/google/jsonschema-go v0.4.4
	go.yaml.in/yaml/v4 v4.0.0
)
