fn main() -> std::process::ExitCode {
    podman_etcd::main()
}
