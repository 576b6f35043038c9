# `make rpm` makes both tarballs and builds this file. The build needs no network.

# Cargo's release profile strips the program.
%global debug_package %{nil}
%global agents %{_usr}/lib/ocf/resource.d
# With either variable set, the program takes its first word for an OCF action.
%global run_command env -u OCF_ROOT -u OCF_RESOURCE_INSTANCE %{_bindir}/podman-etcd

Name:           podman-etcd
Version:        0.2.0
Release:        1%{?dist}
Summary:        Pacemaker resource agent for a two-node etcd under podman
Group:          System Environment/Base
# The project's own, then those of the crates that are linked in. LICENSE.dependencies has each crate's.
License:        Apache-2.0 AND ((Apache-2.0 OR MIT) AND BSD-3-Clause) AND (0BSD OR MIT OR Apache-2.0) AND (Apache-2.0 WITH LLVM-exception OR Apache-2.0 OR MIT) AND (MIT AND BSD-3-Clause) AND (MIT OR Apache-2.0) AND (MIT OR Zlib OR Apache-2.0) AND (Unlicense OR MIT) AND MIT
Source0:        %{name}-%{version}.tar.gz
Source1:        %{name}-%{version}-vendor.tar.gz

BuildRequires:  binutils
BuildRequires:  cargo
BuildRequires:  gcc
BuildRequires:  make
BuildRequires:  pkgconfig(openssl) >= 3
BuildRequires:  protobuf-compiler
BuildRequires:  protobuf-devel
BuildRequires:  rust >= 1.89
Requires:       pacemaker >= 2.1.6
Requires:       podman
Suggests:       curl
Suggests:       rclone
# `make rpm` lists the bundled crates here.

%description
Runs etcd in a podman container on the two nodes of a Pacemaker cluster. When
one node stops or is fenced, the other goes on alone, and takes it back when it
returns. This package has the agent ocf:tnf:podman-etcd and its commands.

%package heartbeat
Summary:        Makes podman-etcd answer as ocf:heartbeat:podman-etcd
License:        Apache-2.0
BuildArch:      noarch
Requires:       %{name} = %{version}-%{release}
Requires(post): %{name} = %{version}-%{release}
Requires(post): coreutils
Requires(postun): %{name} = %{version}-%{release}
Requires(postun): coreutils

%description heartbeat
Takes over the name ocf:heartbeat:podman-etcd, which OpenShift uses, from the
resource-agents package. It keeps the name when that package is updated, and
gives it back on removal.

%prep
%setup -q -a 1

%build
packaging/build-offline

%install
%make_install PREFIX=%{_prefix}
mkdir -p %{buildroot}%{agents}/heartbeat
ln -s ../tnf/podman-etcd %{buildroot}%{agents}/heartbeat/podman-etcd

%check
packaging/check-binary %{buildroot}%{_bindir}/podman-etcd
%{buildroot}%{agents}/tnf/podman-etcd meta-data | cmp - metadata/podman-etcd.xml

%post heartbeat
%{run_command} install --heartbeat >/dev/null

%triggerin heartbeat -- resource-agents
%{run_command} install --heartbeat >/dev/null

%postun heartbeat
# Not before the erasure: rpm would then delete a restored agent that no package owns.
if [ "$1" = 0 ]; then
  %{run_command} uninstall --heartbeat-only >/dev/null
fi

%files
%license LICENSE LICENSE.dependencies
%doc CHANGELOG.md SECURITY.md docs/*
%{_bindir}/podman-etcd
%{agents}/tnf
%{_usr}/lib/systemd/system/podman-etcd-*
%{_mandir}/man7/ocf_tnf_podman-etcd.7*
%{_mandir}/man8/podman-etcd*.8*
%{_datadir}/bash-completion
%{_datadir}/fish
%{_datadir}/podman-etcd
%{_datadir}/zsh

# As a ghost the path does not conflict with resource-agents, and stays when a version of that package drops it.
%files heartbeat
%ghost %{agents}/heartbeat/podman-etcd

%changelog
* Fri Jan 01 2027 podman-etcd maintainers - 0.2.0-1
- CHANGELOG.md lists the changes, with the steps of an upgrade

* Fri Dec 25 2026 podman-etcd maintainers - 0.1.0-1
- First release
