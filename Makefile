LAYERS := lint unit api varnish e2e chaos
# The operator's image in a cluster of your own: cache pods copy the agent from it.
IMAGE ?= varnish-operator:$(shell sed -n 's/^appVersion: //p' deploy/chart/Chart.yaml)
TARGET := $(or $(CARGO_TARGET_DIR),target)
WITH_TOOLS := deploy/local/setup && PATH=$(or $(VARNISH_OPERATOR_CACHE),/var/cache/varnish-operator)/bin:$$PATH

.PHONY: demo test $(LAYERS:%=test-%) chaos soak-vmod fuzz bench bench-pods bench-parts dist generate bundle book install run
.NOTPARALLEL:

demo: ## Start a local cluster and show the operator at work
	deploy/local/demo

test: $(LAYERS:%=test-%) ## Every check and test; test-LAYER runs one layer, and ONLY=name some of its tests

$(LAYERS:%=test-%): test-%:
	deploy/local/test $* $(ONLY)

chaos: ## Half an hour of faults, and a soak beside them; CHAOS_SEED, CHAOS_FAULTS and SOAK_MINUTES change them
	deploy/local/test long-chaos $(ONLY)

soak-vmod: ## The vmod under load, changes and reloads for ten minutes, or SOAK_MINUTES
	deploy/local/test soak-vmod

fuzz: ## The property tests, from a new seed and for minutes
	PROPTEST_RNG_SEED=$$$$ FUZZ_FACTOR=$(or $(FACTOR),500) cargo test --locked --workspace --lib any_

bench: ## Load the operator on a real API server, then bench-pods; with OPTIONS (see --help), only the first
	deploy/local/test bench load $(OPTIONS)
	$(if $(OPTIONS),,deploy/local/test bench pods)

bench-pods: ## Time backend changes, policies, pod starts and scrapes on the embedded cluster
	deploy/local/test bench pods $(OPTIONS)

bench-parts: ## Time the operator's parts with criterion
	deploy/local/test bench parts $(OPTIONS)

dist: ## The content of the image, in target/dist
	deploy/dist $(TARGET)/dist

generate: ## Write the CRD, the kustomize base and the reference pages from their sources
	$(WITH_TOOLS) deploy/generate

bundle: ## An OLM bundle for IMAGE, validated, in target/bundle; it needs Go
	$(WITH_TOOLS) deploy/olm/bundle $(TARGET)/bundle $(IMAGE)

book: ## The manual, in target/book
	$(WITH_TOOLS) mdbook build docs

install: ## Put the CRD on the cluster of your current kubectl context
	kubectl apply --server-side --force-conflicts -f deploy/chart/crds

run: ## Run the operator from this checkout against that cluster
	CONTAINER_IMAGE=$(IMAGE) LOGFORMAT=console cargo run --locked -- run
