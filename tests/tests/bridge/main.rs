//! `brokerctl mcp` and the library's `rmcp` feature, through the real binaries.

mod fake;
mod host;

mod adapter;
mod http_sse;
mod lifetime;
mod limits;
mod login;
mod outage;
mod outside;
mod questions;
mod relay;
mod resumption;
mod scoped;
mod sessions;
mod stateless;
mod strict;
mod translate;
mod validity;
