# Installing and packaging. See docs/install.md.

PREFIX ?= /usr/local

NAME := podman-etcd-$(shell sed -n 's/^version = "\(.*\)"$$/\1/p' Cargo.toml)
BIN = $(DESTDIR)$(PREFIX)/bin
SHARE = $(DESTDIR)$(PREFIX)/share
UNITS = $(DESTDIR)$(PREFIX)/lib/systemd/system
# Pacemaker looks here whatever the prefix is.
PROVIDER = $(DESTDIR)/usr/lib/ocf/resource.d/tnf

# The package builds keep the vendored crates and their compiled form here, so that only the first one is slow.
WORK := $(abspath $(or $(CARGO_TARGET_DIR),target))/packaging
SOURCES := $(wildcard CHANGELOG.md Cargo.lock Cargo.toml CONTRIBUTING.md LICENSE Makefile README.md SECURITY.md crates docs metadata ocf packaging src tests)
TAR := tar --exclude='tests/*/target' --use-compress-program='gzip -n' --sort=name --owner=0 --group=0 --numeric-owner --mode=go-w

.PHONY: portable install uninstall tarballs rpm deb routes check-licences check-binary test-packages

# Linked on a glibc of 2.39 or later, Rust's optional use of these two functions becomes a need for that version.
# Wrapping leaves them unresolved, as they are on an older glibc.
portable:
	$(CARGO) rustc --locked --release --bin podman-etcd -- -C link-arg=-Wl,--wrap=pidfd_spawnp,--wrap=pidfd_getpid

# Lets `sudo make install` follow `make` without root needing cargo.
$(AGENT): Cargo.toml Cargo.lock $(shell find crates src -name '*.rs') ocf/alerts.yml ocf/dashboard.json
	$(MAKE) build
	touch $@

# The program is renamed into place, since Pacemaker may run it at any moment.
install: $(AGENT)
	umask 022 && mkdir -p "$(BIN)" "$(PROVIDER)" "$(UNITS)" && $(AGENT) generate "$(SHARE)"
	install -m 644 packaging/systemd/* "$(UNITS)"
	install -m 755 $(AGENT) "$(BIN)/.podman-etcd.new"
	sync "$(BIN)/.podman-etcd.new"
	mv -fT "$(BIN)/.podman-etcd.new" "$(BIN)/podman-etcd"
	ln -sfT "$$(realpath --relative-to="$(PROVIDER)" "$(BIN)")/podman-etcd" "$(PROVIDER)/podman-etcd"

uninstall:
	test ! -x "$(BIN)/podman-etcd" || "$(BIN)/podman-etcd" uninstall --heartbeat-only --root "$(DESTDIR)/"
	rm -f "$(PROVIDER)/podman-etcd" "$(BIN)/podman-etcd" "$(UNITS)"/podman-etcd-*
	rm -f "$(SHARE)"/man/man7/ocf_tnf_podman-etcd.7 "$(SHARE)"/man/man8/podman-etcd*.8
	rm -f "$(SHARE)"/bash-completion/completions/podman-etcd "$(SHARE)"/zsh/site-functions/_podman-etcd
	rm -f "$(SHARE)"/fish/vendor_completions.d/podman-etcd.fish
	rm -f "$(SHARE)"/podman-etcd/alerts.yml "$(SHARE)"/podman-etcd/dashboard.json

$(WORK)/$(NAME)-vendor.tar.gz: Cargo.lock
	mkdir -p $(WORK)
	$(CARGO) vendor --locked --quiet $(WORK)/vendor >/dev/null
	$(TAR) -cf $@.part -C $(WORK) vendor
	mv $@.part $@

tarballs: build-packages $(WORK)/$(NAME)-vendor.tar.gz
	mkdir -p dist
	$(TAR) -cf $(WORK)/$(NAME).tar.gz --transform='s,^,$(NAME)/,S' $(SOURCES)

rpm: tarballs
	@tests/install-packages --or-try rpm
	packaging/build-rpm $(WORK)

deb: tarballs
	@tests/install-packages --or-try build-essential debhelper
	packaging/build-deb $(WORK) $(NAME)

# What each way of installing delivers, for the lab's `packages` scenarios. cargo installs the last commit.
# It gets a target folder of its own, seeded with the dependencies: cargo would mistake its build for this tree's.
routes: rpm deb build
	rm -rf dist/make-install dist/cargo-install
	test -d $(WORK)/from-git || { mkdir -p $(WORK)/from-git && cp -a $(RELEASE) $(WORK)/from-git; }
	$(CARGO) clean --locked --release --package podman-etcd --package podman-etcd-rules --target-dir $(WORK)/from-git
	$(CARGO) install --locked --git file://$(CURDIR) --rev "$$(git rev-parse HEAD)" podman-etcd \
	  --root dist/cargo-install --target-dir $(WORK)/from-git
	$(MAKE) install DESTDIR=$(CURDIR)/dist/make-install

check-licences:
	packaging/licences check

check-binary: build-packages portable
	packaging/check-binary $(AGENT)

test-packages: lab routes
	@tests/install-packages rpmlint lintian mandoc zsh fish inotify-tools
	rpmlint --rpmlintrc packaging/rpmlintrc dist/*.rpm
	lintian --fail-on error dist/*.deb
	packaging/tests/run "$$($(LAB) image)"
