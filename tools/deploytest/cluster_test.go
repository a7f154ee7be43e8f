package deploytest

import (
	"slices"
	"strings"
)

// A cluster is the objects of all the manifests.
type cluster []node

func (c cluster) ofKind(kind string) []node {
	return slices.DeleteFunc(slices.Clone(c), func(object node) bool { return object.at("kind").String() != kind })
}

func (c cluster) pods() (pods []pod) {
	for _, deployment := range c.ofKind("Deployment") {
		pods = append(pods, newPod(deployment, "spec.template"))
	}
	for _, set := range c.ofKind("LeaderWorkerSet") {
		leader, worker := groupPods(set)
		pods = append(pods, leader, worker)
	}
	return pods
}

// reaches says whether the network policies let a pod with those labels reach a port of another.
func (c cluster) reaches(labels node, to pod, port string) bool {
	isolated := false
	for _, policy := range c.ofKind("NetworkPolicy") {
		if !selects(policy.at("spec.podSelector.matchLabels"), to.labels) {
			continue
		}
		isolated = true
		for _, rule := range policy.at("spec.ingress").items() {
			fromPod := !rule.at("from").exists() || slices.ContainsFunc(rule.at("from").items(), func(peer node) bool {
				return selects(peer.at("podSelector.matchLabels"), labels)
			})
			if fromPod && (!rule.at("ports").exists() || rule.at("ports").find("port", port).exists()) {
				return true
			}
		}
	}
	return !isolated
}

func selects(selector, labels node) bool {
	for key, value := range selector.members() {
		if labels.members()[key] != value {
			return false
		}
	}
	return true
}

// A pod is a template with one container.
type pod struct {
	name                    string // for messages
	labels, spec, container node
}

func newPod(owner node, path string) pod {
	template := owner.at(path)
	return pod{
		name:      owner.at("metadata.name").String() + "'s " + path,
		labels:    template.at("metadata.labels"),
		spec:      template.at("spec"),
		container: template.at("spec.containers").items()[0],
	}
}

func groupPods(set node) (leader, worker pod) {
	return newPod(set, "spec.leaderWorkerTemplate.leaderTemplate"), newPod(set, "spec.leaderWorkerTemplate.workerTemplate")
}

func (p pod) commandHas(text string) bool {
	return strings.Contains(p.container.at("command").String(), text)
}

// flag returns the value of an argument that is written as name=value.
func (p pod) flag(name string) string {
	for _, arg := range p.container.at("args").items() {
		if value, ok := strings.CutPrefix(arg.String(), name+"="); ok {
			return value
		}
	}
	return ""
}

// port returns the number of the container's port with that name, or "".
func (p pod) port(name node) string {
	return p.container.at("ports").find("name", name.String()).at("containerPort").String()
}
