# The targets that run the lab need root, and install what they need on Debian. See docs/testing.md.

CARGO ?= cargo
SEED ?= 1
FAULTS ?= 100
RUNS ?= 3
FUZZ_SECONDS ?= 120

TARGET_DIR := $(or $(CARGO_TARGET_DIR),target)
RELEASE := $(TARGET_DIR)/release
AGENT := $(RELEASE)/podman-etcd
CRASH_AGENT := $(RELEASE)/podman-etcd-crash-points
LAB := $(RELEASE)/lab
PROMETHEUS := $(abspath $(TARGET_DIR))/prometheus
PROMTOOL := $(PROMETHEUS)/usr/bin/promtool
# SeaweedFS and kube-apiserver, from conda-forge.
CONDA := $(abspath $(TARGET_DIR))/conda
WITH_TOOLS := PATH="$(PROMETHEUS)/usr/bin:$$PATH:$(CONDA)/bin"
BENCH := $(WITH_TOOLS) $(LAB) bench --results $(RELEASE)/bench.jsonl
TRIAL := $(WITH_TOOLS) $(LAB) bench --results $(RELEASE)/trials.jsonl --agent $(AGENT)
FUZZ_TOOL := $(abspath $(TARGET_DIR))/cargo-fuzz/bin/cargo-fuzz
FUZZ := --manifest-path tests/fuzz/Cargo.toml
# What `make test` runs on a real pair, and the most that this may take.
PAIR := handover ocf_tester leader_power_cut ca_rotation setup_to_upgrade
PAIR_SECONDS := 600
AT_SCALE := etcd_by_hand leader_power_cut ca_rotation backup_and_restore
COMPARED := monitor_cost leader_power_cut partition standby_leader graceful_reboot disable_enable restart_no_leave
CUTS := leader_power_cut follower_power_cut
WITNESSED := --witness --profile fast --fence-seconds 10
WITNESS_FAULTS := witness_leader_dead_device witness_follower_dead_device witness_lone_boot
API_FAULTS := api_through_failover api_through_standby api_through_ca_rotation api_through_restore api_through_lossy_order
# This outage turns on the monitor's phase, so it gets two more runs.
KILLS := --runs $(shell expr $(RUNS) + 2) --patience 60 etcd_killed
# The node image supplies the real etcd that the ignored tests run.
WITH_ETCD := image=$$($(CARGO) run --locked -p lab -- image) && ETCD_BIN_DIR=$$image/usr/bin $(CARGO) test --locked --workspace

BUILD_PACKAGES := curl gcc libc6-dev pkg-config libssl-dev protobuf-compiler libprotobuf-dev
LAB_PACKAGES := mmdebstrap debian-archive-keyring iproute2 util-linux mount curl xz-utils
QEMU_PACKAGES := e2fsprogs openssh-client
SCRIPTS = $(shell grep -rlIE '^.!/bin/(ba)?sh' $(wildcard .ci ocf packaging tests) --exclude='*.rs' --exclude-dir=target)

.DEFAULT_GOAL := build
.NOTPARALLEL:
.PHONY: build setup build-packages lab crash-agent demo lint unit unit-etcd check-alerts check test test-fleet test-core \
	test-real test-machines test-all fuzz matrix soak bench-short bench-tuned bench-shell bench-data bench trials metadata

build-packages:
	@tests/install-packages --or-try $(BUILD_PACKAGES)

setup:
	@test "$$(id -u)" = 0 || { echo "The lab needs root: its nodes run in namespaces." >&2; exit 1; }
	@tests/install-packages $(BUILD_PACKAGES) $(LAB_PACKAGES) shellcheck

build: build-packages
	$(CARGO) build --locked --release

lab: setup build
	$(CARGO) build --locked --release -p lab
	$(LAB) image

# Built in the same folder, to share the dependencies. The plain agent is put back afterwards.
crash-agent: build-packages
	$(CARGO) build --locked --release --features crash-points
	cp $(AGENT) $(CRASH_AGENT)
	$(CARGO) build --locked --release

metadata: build
	mkdir -p metadata
	$(AGENT) meta-data >metadata/podman-etcd.xml

demo: setup build
	@tests/install-packages $(QEMU_PACKAGES)
	$(CARGO) run --locked --release -p lab -- demo --agent $(AGENT)

# The fuzz targets borrow the lock file, to get the versions that the agent ships with.
lint: build-packages
	@tests/install-packages --or-try shellcheck
	$(CARGO) fmt --all --check
	$(CARGO) clippy --locked --workspace --all-targets -- -D warnings
	$(CARGO) clippy --locked --workspace --all-targets --features crash-points -- -D warnings
	$(CARGO) fmt $(FUZZ) --check
	cp Cargo.lock tests/fuzz
	$(CARGO) clippy $(FUZZ) --target-dir $(TARGET_DIR) --no-default-features -- -D warnings
	shellcheck $(SCRIPTS)

unit: build-packages
	$(CARGO) test --locked --workspace

unit-etcd: setup
	$(WITH_ETCD) --lib -- --ignored real_etcd
	$(WITH_ETCD) --test ocf -- --ignored --test-threads 4 slow_

# Unpacked and not installed, as the packages would start servers. On Debian 12, promtool is in Prometheus's own.
$(PROMTOOL):
	mkdir -p $(PROMETHEUS)
	apt-get update -qq || true
	cd $(PROMETHEUS) && apt-get download prometheus prometheus-node-exporter && { apt-get download promtool || true; }
	cd $(PROMETHEUS) && for package in *.deb; do dpkg-deb --extract $$package . || exit; done

check-alerts: $(PROMTOOL)
	$(PROMTOOL) test rules tests/alerts.yml

# Everything that needs no root, once the packages are installed.
check: lint check-licences check-alerts unit check-binary
	$(CARGO) run --locked --profile model -p model-check -- small

test: setup check unit-etcd lab
	timeout $(PAIR_SECONDS) $(LAB) run --agent $(AGENT) $(PAIR)

test-fleet: lab $(PROMTOOL)
	$(WITH_TOOLS) $(LAB) run --agent $(AGENT) fleet

test-core: lab
	$(LAB) run --agent $(AGENT) --core

$(CONDA):
	@command -v micromamba >/dev/null || { echo "This needs micromamba, to install from conda-forge." >&2; exit 1; }
	micromamba create --quiet --yes --prefix $@ --channel conda-forge 'kubernetes-server=1.34' 'seaweedfs>=4.18'

test-real: lab $(CONDA)
	@tests/install-packages python3-pip
	$(WITH_TOOLS) $(LAB) matrix real-programs -- --agent $(AGENT)
	$(WITH_TOOLS) $(LAB) run --agent $(AGENT) operator kubernetes

test-machines: lab crash-agent
	@tests/install-packages $(QEMU_PACKAGES)
	$(LAB) matrix qemu -- --agent $(AGENT) --crash-agent $(CRASH_AGENT)

$(FUZZ_TOOL):
	$(CARGO) install --locked --root $(TARGET_DIR)/cargo-fuzz cargo-fuzz

fuzz: build-packages $(FUZZ_TOOL)
	@tests/install-packages --or-try g++
	cp Cargo.lock tests/fuzz
	$(FUZZ_TOOL) build --fuzz-dir tests/fuzz --sanitizer none
	$(FUZZ_TOOL) list --fuzz-dir tests/fuzz | xargs --max-procs $$(nproc) -I TARGET \
	  $(FUZZ_TOOL) run --fuzz-dir tests/fuzz --sanitizer none TARGET -- -max_total_time=$(FUZZ_SECONDS)

test-all: setup lint check-licences check-alerts unit unit-etcd test-packages crash-agent check-binary
	$(WITH_ETCD) --lib -- --ignored long_etcd
	$(CARGO) run --locked --profile model -p model-check -- large
	$(WITH_TOOLS) $(LAB) run --agent $(AGENT) --crash-agent $(CRASH_AGENT) --all

matrix: lab
	$(LAB) matrix $(STACKS) -- --agent $(AGENT)

soak: lab
	$(LAB) soak --agent $(AGENT) --seed $(SEED) --faults $(FAULTS)

# Runs that are already in the results are not repeated.
bench-short: lab $(CONDA)
	@tests/install-packages python3-pip
	$(BENCH) --agent $(AGENT) --runs $(RUNS) $(COMPARED) three_members
	$(BENCH) --agent $(AGENT) $(KILLS)
	LAB_STACK=real-programs $(BENCH) --agent $(AGENT) --runs $(RUNS) --redfish --profile fast $(CUTS)
	LAB_STACK=real-programs $(BENCH) --agent $(AGENT) --runs $(RUNS) --redfish --profile fast --witness $(CUTS)

bench-tuned: lab $(CONDA)
	$(BENCH) --agent $(AGENT) --runs $(RUNS) $(CUTS)
	$(BENCH) --agent $(AGENT) --runs $(RUNS) --profile fast $(CUTS)
	$(BENCH) --agent $(AGENT) --runs $(RUNS) --profile steady --fence-seconds 3 --profile-chart $(RELEASE)/profiles.svg $(CUTS)
	$(BENCH) --agent $(AGENT) --runs $(RUNS) $(WITNESSED) monitor_cost $(CUTS) $(WITNESS_FAULTS)

# The shell agent's failed runs are listed below the table.
bench-shell: lab
	$(BENCH) --agent shell --runs $(RUNS) --patience 200 $(COMPARED) || test $$? = 1
	$(BENCH) --agent shell --runs $(RUNS) --patience 60 --chart $(RELEASE)/failover.svg etcd_killed || test $$? = 1

bench-data: lab $(CONDA)
	$(BENCH) --agent $(AGENT) --runs $(RUNS) $(AT_SCALE)
	$(BENCH) --agent $(AGENT) --runs $(RUNS) setup_defrag_upgrade archive_turn archive_restore archive_at_risk
	$(WITH_TOOLS) $(LAB) run --agent $(AGENT) $(API_FAULTS)
	$(BENCH) --agent $(AGENT) --runs $(RUNS) --database-mib 2048 $(AT_SCALE)
	$(BENCH) --agent $(AGENT) --runs $(RUNS) power_cut_after_2_gib

bench: bench-short bench-tuned bench-shell bench-data

# These look for a rare wrong fencing, and so take many runs or a long one.
trials: lab $(CONDA)
	$(TRIAL) --runs 20 --profile fast --fence-seconds 3 split
	$(TRIAL) --runs 20 --profile steady --fence-seconds 3 split
	$(TRIAL) --runs 20 $(WITNESSED) witness_split
	$(TRIAL) --runs 1 --profile fast saturated

-include packaging/packaging.mk
