//! Which addresses a server may send the daemon to. A public server must not be able to aim
//! requests at the user's own machine or network.

use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr};

use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use serde::{Deserialize, Serialize};
use url::{Host, Url};

/// From least to most private.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Reach {
    Public,
    Private,
    Loopback,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum OutOfReach {
    #[error("its address is more private than the URL that you gave")]
    MorePrivate,
    #[error("its address is link-local or reserved")]
    Forbidden,
}

/// AWS's metadata service, which is not link-local in IPv6.
const CLOUD_METADATA: Ipv6Addr = Ipv6Addr::new(0xfd00, 0xec2, 0, 0, 0, 0, 0, 0x254);

impl Reach {
    /// `None` for an address that is never called.
    pub(super) fn of(address: IpAddr) -> Option<Self> {
        match unwrapped(address) {
            address if address.is_loopback() => Some(Self::Loopback),
            address if address.is_multicast() || address.is_unspecified() => None,
            IpAddr::V4(v4) => match v4.octets() {
                [0 | 240.., ..] | [169, 254, ..] => None,
                // Carrier-grade NAT, which VPNs also use.
                [100, 64..128, ..] => Some(Self::Private),
                _ => Some(if v4.is_private() { Self::Private } else { Self::Public }),
            },
            IpAddr::V6(v6) if v6.is_unicast_link_local() || v6 == CLOUD_METADATA => None,
            IpAddr::V6(v6) => Some(if v6.is_unique_local() { Self::Private } else { Self::Public }),
        }
    }

    pub(super) fn check(self, address: IpAddr) -> Result<(), OutOfReach> {
        match Self::of(address) {
            None => Err(OutOfReach::Forbidden),
            Some(reach) if reach > self => Err(OutOfReach::MorePrivate),
            Some(_) => Ok(()),
        }
    }
}

/// The address that a URL names without DNS.
pub(super) fn literal_address(url: &Url) -> Option<IpAddr> {
    match url.host()? {
        Host::Ipv4(address) => Some(address.into()),
        Host::Ipv6(address) => Some(address.into()),
        Host::Domain(name) => (name == "localhost").then_some(Ipv4Addr::LOCALHOST.into()),
    }
}

/// The IPv4 address inside a mapped or NAT64 one.
fn unwrapped(address: IpAddr) -> IpAddr {
    match address {
        IpAddr::V6(v6) if v6.segments()[..6] == [0x64, 0xff9b, 0, 0, 0, 0] => {
            Ipv4Addr::from_bits(v6.to_bits() as u32).into()
        }
        address => address.to_canonical(),
    }
}

async fn look_up(host: &str) -> io::Result<Vec<IpAddr>> {
    // Plain http is allowed to this name, so no resolver gets to say where it is.
    if host == "localhost" {
        return Ok(vec![Ipv4Addr::LOCALHOST.into(), Ipv6Addr::LOCALHOST.into()]);
    }
    Ok(tokio::net::lookup_host((host, 0)).await?.map(|found| found.ip()).collect())
}

/// Checks the very addresses that will be connected to, so a second DNS answer cannot differ.
impl Resolve for Reach {
    fn resolve(&self, name: Name) -> Resolving {
        let reach = *self;
        Box::pin(async move {
            let mut addresses = look_up(name.as_str()).await?;
            let refusal = addresses.iter().find_map(|address| reach.check(*address).err());
            addresses.retain(|address| reach.check(*address).is_ok());
            match refusal {
                Some(refusal) if addresses.is_empty() => Err(refusal.into()),
                _ => Ok(Box::new(addresses.into_iter().map(|address| SocketAddr::new(address, 0)))
                    as Addrs),
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(reach: Reach, host: &str) -> Result<(), OutOfReach> {
        reach.check(literal_address(&format!("https://{host}/").parse().unwrap()).unwrap())
    }

    #[test]
    fn a_public_server_cannot_point_inwards() {
        let inward = [
            "localhost",
            "127.9.0.1",
            "2130706433",
            "0x7f.1",
            "[::1]",
            "[::ffff:127.0.0.1]",
            "10.0.0.1",
            "172.16.0.1",
            "192.168.0.1",
            "100.64.0.1",
            "[fd12::1]",
            "[64:ff9b::a00:1]",
        ];
        for host in inward {
            assert_eq!(check(Reach::Public, host), Err(OutOfReach::MorePrivate), "{host}");
            assert_eq!(check(Reach::Loopback, host), Ok(()), "{host}");
        }
        assert_eq!(check(Reach::Public, "203.0.113.7"), Ok(()));
        assert_eq!(check(Reach::Public, "[2001:db8::7]"), Ok(()));
    }

    #[test]
    fn a_private_server_cannot_point_at_this_machine() {
        assert_eq!(check(Reach::Private, "10.0.0.1"), Ok(()));
        assert_eq!(check(Reach::Private, "127.0.0.1"), Err(OutOfReach::MorePrivate));
    }

    #[test]
    fn nobody_can_point_at_link_local_or_reserved_addresses() {
        for host in [
            "169.254.169.254",
            "[::ffff:169.254.169.254]",
            "[fe80::1]",
            "[fd00:ec2::254]",
            "0.0.0.0",
            "[::]",
            "224.0.0.1",
            "255.255.255.255",
        ] {
            assert_eq!(check(Reach::Loopback, host), Err(OutOfReach::Forbidden), "{host}");
        }
    }

    #[tokio::test]
    async fn the_resolver_withholds_addresses_that_are_out_of_reach() {
        let resolve = |reach: Reach| reach.resolve("localhost".parse().unwrap());
        assert!(resolve(Reach::Public).await.err().unwrap().is::<OutOfReach>());
        assert_eq!(resolve(Reach::Loopback).await.unwrap().count(), 2);
    }
}
