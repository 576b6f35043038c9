//! What a member speaks on its peer port.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tls {
    pub v1_2: bool,
    pub v1_3: bool,
    /// The cipher suites of TLS 1.2, by Go's names. With none, etcd takes Go's defaults.
    pub ciphers: Vec<String>,
    /// The member's key is one of RSA, and so cannot sign for a cipher suite of ECDSA, nor the other way round.
    pub rsa: bool,
}

impl Tls {
    /// Whether each of the two members can dial the other.
    pub fn suits(&self, other: &Tls) -> bool {
        let common = || self.ciphers.iter().chain(&other.ciphers).filter(|name| self.has(name) && other.has(name));
        let can_serve = |server: &Tls| common().any(|name| name.contains("_ECDSA_") != server.rsa);
        let are_default = self.ciphers.is_empty() && other.ciphers.is_empty();
        (self.v1_3 && other.v1_3) || (self.v1_2 && other.v1_2 && (are_default || (can_serve(self) && can_serve(other))))
    }

    fn has(&self, cipher: &str) -> bool {
        // Go has two names for each suite of ChaCha20.
        let plain = |name: &str| name.replace("POLY1305_SHA256", "POLY1305");
        let is_default =
            cipher.contains("ECDHE") && !["CBC_SHA256", "RC4", "3DES"].iter().any(|it| cipher.contains(it));
        if self.ciphers.is_empty() { is_default } else { self.ciphers.iter().any(|own| plain(own) == plain(cipher)) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const EC_128: &str = "TLS_ECDHE_ECDSA_WITH_AES_128_GCM_SHA256";
    const EC_256: &str = "TLS_ECDHE_ECDSA_WITH_AES_256_GCM_SHA384";
    const RSA_128: &str = "TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256";

    fn speaking(v1_2: bool, v1_3: bool, ciphers: &[&str]) -> Tls {
        Tls { v1_2, v1_3, ciphers: ciphers.iter().map(|name| name.to_string()).collect(), rsa: false }
    }

    #[test]
    fn two_members_need_a_version_in_common() {
        let [both, old, new] = [(true, true), (true, false), (false, true)].map(|(a, b)| speaking(a, b, &[]));
        assert!(both.suits(&old) && both.suits(&new) && old.suits(&old) && new.suits(&new));
        assert!(!old.suits(&new) && !new.suits(&old));
    }

    #[test]
    fn below_1_3_they_need_a_cipher_in_common_that_each_key_can_sign_for() {
        let (one, other) = (speaking(true, false, &[EC_128, RSA_128]), speaking(true, true, &[EC_256, RSA_128]));
        assert!(!one.suits(&other) && one.suits(&speaking(true, true, &[])));
        assert!(Tls { v1_3: true, ..one.clone() }.suits(&other));
        assert!(Tls { rsa: true, ..one }.suits(&Tls { rsa: true, ..other }));
    }
}
