package deploytest

import (
	"fmt"
	"strings"
)

// A node is a value in a YAML or JSON document. One that is absent reads as empty.
type node struct{ value any }

// at follows a path such as "spec.selector".
func (n node) at(path string) node {
	for key := range strings.SplitSeq(path, ".") {
		n = node{n.members()[key]}
	}
	return n
}

func (n node) members() map[string]any {
	members, _ := n.value.(map[string]any)
	return members
}

func (n node) items() (items []node) {
	values, _ := n.value.([]any)
	for _, value := range values {
		items = append(items, node{value})
	}
	return items
}

// find returns the first item of a list that has that value at the path.
func (n node) find(path, value string) node {
	for _, item := range n.items() {
		if item.at(path).String() == value {
			return item
		}
	}
	return node{}
}

func (n node) exists() bool { return n.value != nil }

func (n node) number() int {
	number, _ := n.value.(int)
	return number
}

func (n node) String() string {
	if !n.exists() {
		return ""
	}
	return fmt.Sprint(n.value)
}
