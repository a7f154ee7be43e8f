package deploytest

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"
)

// An agreement checks what no schema can: that names, selectors and ports lead where they should.
type agreement struct {
	cluster
	problems []error
}

func (c cluster) check() error {
	a := agreement{cluster: c}
	for _, route := range c.ofKind("HTTPRoute") {
		for _, rule := range route.at("spec.rules").items() {
			for _, backend := range rule.at("backendRefs").items() {
				if pool := a.object("InferencePool", backend.at("name")); pool.exists() {
					a.checkPool(pool, route.at("spec.parentRefs").items()[0].at("name"))
				}
			}
		}
	}
	for _, deployment := range c.ofKind("Deployment") {
		p := newPod(deployment, "spec.template")
		a.require(selects(deployment.at("spec.selector.matchLabels"), p.labels), "%s: the Deployment must select its own pods", p.name)
	}
	for _, set := range c.ofKind("LeaderWorkerSet") {
		a.checkGroup(set)
	}
	for _, binding := range c.ofKind("RoleBinding") {
		for _, ref := range append(binding.at("subjects").items(), binding.at("roleRef")) {
			a.object(ref.at("kind").String(), ref.at("name"))
		}
	}
	for _, p := range c.pods() {
		a.checkVolumes(p)
	}
	return errors.Join(a.problems...)
}

func (a *agreement) require(holds bool, format string, args ...any) {
	if !holds {
		a.problems = append(a.problems, fmt.Errorf(format, args...))
	}
}

// object returns one that another refers to, and so must exist.
func (a *agreement) object(kind string, name node) node {
	for _, object := range a.ofKind(kind) {
		if object.at("metadata.name") == name {
			return object
		}
	}
	a.require(false, "there is no %s %s", kind, name)
	return node{}
}

func (a *agreement) checkPool(pool, gatewayName node) {
	gateway := node{map[string]any{"gateway.networking.k8s.io/gateway-name": gatewayName.value}}
	port := pool.at("spec.targetPorts").items()[0].at("number").String()
	pickers := a.checkPickers(pool)
	for _, p := range a.pods() {
		serves := p.commandHas("/weft serve")
		a.require(selects(pool.at("spec.selector.matchLabels"), p.labels) == serves, "%s: the pool must select servers, and only them", p.name)
		if !serves {
			continue
		}
		a.checkServer(p, port)
		a.require(a.reaches(gateway, p, port), "the gateway cannot reach %s", p.name)
		for _, picker := range pickers {
			a.require(a.reaches(picker.labels, p, port), "the picker cannot reach %s", p.name)
		}
		a.require(!a.reaches(node{}, p, port), "%s is open to every pod", p.name)
	}
}

// checkPickers returns the pods behind the pool's endpointPickerRef.
func (a *agreement) checkPickers(pool node) []pod {
	ref := pool.at("spec.endpointPickerRef")
	service := a.object("Service", ref.at("name"))
	if !service.exists() {
		return nil
	}
	port := service.at("spec.ports").find("port", ref.at("port.number").String())
	a.require(port.exists(), "the picker's Service has no port %s", ref.at("port.number"))
	pickers := slices.DeleteFunc(a.pods(), func(p pod) bool { return !selects(service.at("spec.selector"), p.labels) })
	a.require(len(pickers) > 0, "the picker's Service selects no pod")
	for _, p := range pickers {
		a.require(p.port(port.at("targetPort")) != "", "%s has no port %s", p.name, port.at("targetPort"))
		a.require(p.flag("--pool-name") == pool.at("metadata.name").String(), "%s picks for another pool", p.name)
		a.object("ServiceAccount", p.spec.at("serviceAccountName"))
	}
	return pickers
}

func (a *agreement) checkServer(p pod, port string) {
	a.require(p.flag("-addr") == ":"+port, "%s: -addr must be the pool's port, %s", p.name, port)
	for _, probe := range []string{"startupProbe", "readinessProbe", "livenessProbe"} {
		get := p.container.at(probe + ".httpGet")
		a.require(get.at("path").String() == "/healthz" && p.port(get.at("port")) == port, "%s: %s must get /healthz at %s", p.name, probe, port)
	}
	drain, err := time.ParseDuration(p.flag("-drain-delay") + p.flag("-drain-timeout")) // as in 5s2m, which is their sum
	grace := time.Duration(p.spec.at("terminationGracePeriodSeconds").number()) * time.Second
	a.require(err == nil && drain < grace, "%s must drain within its grace period of %v", p.name, grace)
}

func (a *agreement) checkGroup(set node) {
	const ncclPort = "45678" // it may choose any
	leader, worker := groupPods(set)
	gpus := len(strings.Split(leader.flag("-gpus"), ","))
	ranks := gpus * set.at("spec.leaderWorkerTemplate.size").number()
	a.require(leader.flag("-ranks") == strconv.Itoa(ranks), "%s: -ranks must be %d, the GPUs of all pods", leader.name, ranks)
	for _, flag := range []string{"-m", "-ranks", "-gpus", "-backend"} {
		a.require(leader.flag(flag) == worker.flag(flag), "the leader and the workers differ in %s", flag)
	}
	a.require(leader.container.at("image") == worker.container.at("image"), "the leader and the workers differ in their image")
	a.require(worker.commandHas(fmt.Sprintf("-rank=$((LWS_WORKER_INDEX * %d))", gpus)), "%s: the first rank must be %d times the index", worker.name, gpus)
	a.require(worker.flag("-leader") == "$(LWS_LEADER_ADDRESS)"+leader.flag("-leader"), "%s: -leader must be where the leader listens", worker.name)
	for _, p := range []pod{leader, worker} {
		a.require(p.container.at("resources.limits").members()["nvidia.com/gpu"] == gpus, "%s must have as many GPUs as -gpus lists", p.name)
		a.require(p.container.at("env").find("name", "WEFT_GROUP_KEY").exists(), "%s has no WEFT_GROUP_KEY", p.name)
		a.require(a.reaches(leader.labels, p, ncclPort) && a.reaches(worker.labels, p, ncclPort), "the other ranks cannot reach %s", p.name)
		a.require(!a.reaches(node{}, p, ncclPort), "%s is open to every pod", p.name)
	}
}

func (a *agreement) checkVolumes(p pod) {
	for _, mount := range p.container.at("volumeMounts").items() {
		volume := p.spec.at("volumes").find("name", mount.at("name").String())
		a.require(volume.exists(), "%s has no volume %s", p.name, mount.at("name"))
		if claim := volume.at("persistentVolumeClaim.claimName"); claim.exists() {
			a.object("PersistentVolumeClaim", claim)
		}
	}
}
