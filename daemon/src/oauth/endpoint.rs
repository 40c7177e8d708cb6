//! Requests to an authorization server's token, device and revocation endpoints.
//!
//! They share one `request`, and do not go through the `oauth2` crate's request builders: those
//! cannot make the JWT bearer and token exchange grants, and their parser drops a rotated token
//! along with an answer that it finds irregular.

use std::collections::BTreeMap;
use std::time::Duration;

use broker_proto::text::excerpt;
use broker_proto::{Secret, parse_web_url};
use http::header::{ACCEPT, AUTHORIZATION, CONTENT_TYPE};
use http::{HeaderValue, Method};
use reqwest::Request;
use url::Url;

use super::authority::Authority;
use super::challenge::Challenge;
use super::client::{Client, Proof};
use super::document::Document;
use super::dpop::Party;
use super::failure::Failure;
use super::reply::Reply;
use crate::net::{Answer, Connection, Net};

pub(super) const DEVICE_GRANT: &str = "urn:ietf:params:oauth:grant-type:device_code";
const JWT_BEARER_GRANT: &str = "urn:ietf:params:oauth:grant-type:jwt-bearer";
const EXCHANGE_GRANT: &str = "urn:ietf:params:oauth:grant-type:token-exchange";
const ID_JAG: &str = "urn:ietf:params:oauth:token-type:id-jag";
const USE_NONCE: &str = "use_dpop_nonce";

/// Giving up on a token answer can lose a login, so this is long.
const TOKEN_WAIT: Duration = Duration::from_secs(120);
const OTHER_WAIT: Duration = Duration::from_secs(15);
/// Fields whose values a message may repeat. All others count as secret.
const PUBLIC_FIELDS: [&str; 6] =
    ["grant_type", "scope", "resource", "redirect_uri", "audience", "token_type_hint"];

type Fields<'a> = Vec<(&'a str, &'a str)>;
/// The user's own, from `--param`.
type Params = BTreeMap<String, String>;

#[derive(Clone, Copy)]
pub(crate) struct Server<'a> {
    pub(crate) authority: &'a Authority,
    pub(crate) net: &'a Net,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Revocation {
    Done,
    /// The server has no endpoint for it, or not for this kind of token.
    NotOffered,
}

/// The start of a device flow (RFC 8628).
pub(crate) struct DeviceCode {
    pub(crate) code: Secret,
    pub(crate) user_code: String,
    pub(crate) url: Url,
    pub(crate) url_with_code: Option<Url>,
    pub(crate) lifetime: Option<Duration>,
    pub(crate) interval: Option<Duration>,
}

struct Attempt {
    reply: Reply,
    /// The server has spent nothing, and has sent the DPoP nonce that it wants in the proof.
    wants_new_nonce: bool,
}

impl Server<'_> {
    pub(crate) async fn exchange_code(
        &self,
        code: &Secret,
        verifier: &str,
        redirect_uri: &str,
    ) -> Reply {
        let fields = vec![
            ("code", code.expose()),
            ("code_verifier", verifier),
            ("redirect_uri", redirect_uri),
        ];
        self.grant("authorization_code", fields, &[]).await
    }

    /// `scopes` are the login's, which go only to a server that needs them again.
    pub(crate) async fn refresh(&self, token: &Secret, scopes: &[String]) -> Reply {
        let scopes = if self.authority.needs_scope_on_refresh { scopes } else { &[] };
        self.grant("refresh_token", vec![("refresh_token", token.expose())], scopes).await
    }

    pub(crate) async fn client_credentials(&self, scopes: &[String], params: &Params) -> Reply {
        self.grant("client_credentials", with_params(Vec::new(), params), scopes).await
    }

    pub(crate) async fn jwt_bearer(
        &self,
        assertion: &Secret,
        scopes: &[String],
        params: &Params,
    ) -> Reply {
        let fields = with_params(vec![("assertion", assertion.expose())], params);
        self.grant(JWT_BEARER_GRANT, fields, scopes).await
    }

    pub(crate) async fn poll_device(&self, code: &Secret) -> Reply {
        self.grant(DEVICE_GRANT, vec![("device_code", code.expose())], &[]).await
    }

    /// Asks this server, an identity provider, for an assertion (ID-JAG) that `audience` accepts.
    pub(crate) async fn identity_assertion(
        &self,
        id_token: &Secret,
        audience: &Authority,
        scopes: &[String],
    ) -> Result<Secret, Failure> {
        let scope = scopes.join(" ");
        let fields = vec![
            ("grant_type", EXCHANGE_GRANT),
            ("requested_token_type", ID_JAG),
            ("subject_token_type", "urn:ietf:params:oauth:token-type:id_token"),
            ("subject_token", id_token.expose()),
            ("audience", audience.audience()),
            ("resource", audience.resource.as_deref().unwrap_or_default()),
            ("scope", &scope),
        ];
        let mut reply = self.token_request(&fields).await;
        if let Some(failure) = &mut reply.failure {
            failure.summary.insert_str(0, "at the identity provider, ");
        }
        // Any other token would be the user's own at the identity provider, and must go nowhere
        // else.
        let is_assertion = reply.tokens.issued_type.as_deref() == Some(ID_JAG);
        let assertion = reply.into_result()?.access.filter(|_| is_assertion).ok_or_else(|| {
            Failure::not_spent("the identity provider gave no identity assertion (ID-JAG)")
        })?;
        Ok(assertion.value)
    }

    pub(crate) async fn start_device(
        &self,
        endpoint: &Url,
        scopes: &[String],
        params: &Params,
    ) -> Result<DeviceCode, Failure> {
        let scope = scopes.join(" ");
        let fields = with_params(vec![("scope", &scope), ("resource", self.resource())], params);
        let document = self.other_request(endpoint, &fields).await?;
        let url = |names: [&str; 2]| {
            let url = parse_web_url(document.first_text(&names)?).ok()?;
            self.authority.route.check_literal(&url).is_ok().then_some(url)
        };
        let read = || {
            Some(DeviceCode {
                code: document.text("device_code")?.into(),
                user_code: excerpt(&document.identifier("user_code")?),
                // Google's spelling is the second.
                url: url(["verification_uri", "verification_url"])?,
                url_with_code: url(["verification_uri_complete", "verification_url_complete"]),
                lifetime: document.seconds("expires_in").map(Duration::from_secs),
                interval: document.seconds("interval").map(Duration::from_secs),
            })
        };
        read().ok_or_else(|| {
            Failure::not_spent(
                "the server's answer lacks a device code, a user code or a usable https address",
            )
        })
    }

    /// RFC 7009.
    pub(crate) async fn revoke(&self, token: &Secret, hint: &str) -> Result<Revocation, Failure> {
        let Some(endpoint) = &self.authority.revocation_endpoint else {
            return Ok(Revocation::NotOffered);
        };
        let fields = [("token", token.expose()), ("token_type_hint", hint)];
        let mut answer = self.other_request(endpoint, &fields).await;
        // This endpoint need not take the same methods as the token endpoint (RFC 8414, section 2).
        if answer
            .as_ref()
            .is_err_and(|failure| failure.is_unauthorized() || failure.may_blame_client())
            && let Some(client) = self.authority.client.as_ref().and_then(Client::with_other_method)
        {
            let other = Authority { client: Some(client), ..self.authority.clone() };
            answer = other.reached_by(self.net).other_request(endpoint, &fields).await;
        }
        match answer {
            Ok(_) => Ok(Revocation::Done),
            // After a 503 or a 401 the token still exists, whatever the body says.
            Err(failure) if failure.is_temporary() || failure.is_unauthorized() => Err(failure),
            Err(failure) if failure.has_code("unsupported_token_type") => {
                Ok(Revocation::NotOffered)
            }
            // Some servers say so of a token that is already dead, where the RFC has them answer
            // 200.
            Err(failure) if failure.has_code("invalid_token") => Ok(Revocation::Done),
            Err(failure) => Err(failure),
        }
    }

    async fn grant(&self, grant_type: &str, fields: Fields<'_>, scopes: &[String]) -> Reply {
        let scope = scopes.join(" ");
        let fields = [
            vec![("grant_type", grant_type)],
            fields,
            vec![("scope", &scope), ("resource", self.resource())],
        ]
        .concat();
        self.token_request(&fields).await
    }

    async fn token_request(&self, fields: &[(&str, &str)]) -> Reply {
        let mut attempt = self.token_attempt(fields).await;
        if attempt.as_ref().is_ok_and(|first| first.wants_new_nonce) {
            attempt = self.token_attempt(fields).await;
        }
        attempt.map_or_else(Reply::from, |attempt| attempt.reply)
    }

    async fn token_attempt(&self, fields: &[(&str, &str)]) -> Result<Attempt, Failure> {
        let endpoint = &self.authority.token_endpoint;
        let dpop = self.authority.dpop.as_ref();
        let (mut request, proof) = self.request(endpoint, fields)?;
        if let Some(key) = dpop {
            let header =
                key.proof(Party::AuthorizationServer, &Method::POST, endpoint, None).map_err(
                    |error| Failure::not_spent(format!("the DPoP key cannot be used: {error}")),
                )?;
            request.headers_mut().insert("dpop", header);
        }
        let answer = self.post(request, TOKEN_WAIT).await?;
        let has_nonce =
            dpop.is_some_and(|key| key.note_nonce(Party::AuthorizationServer, &answer.headers));
        let is_challenged = Challenge::read(&answer.headers)
            .is_some_and(|challenge| challenge.has_error(USE_NONCE));
        let reply = Reply::read(answer, &self.secrets(fields, &proof), dpop.is_some());
        let wants_nonce = reply.failure.as_ref().is_some_and(|failure| {
            failure.is_verdict() && (is_challenged || failure.has_code(USE_NONCE))
        });
        Ok(Attempt { reply, wants_new_nonce: has_nonce && wants_nonce })
    }

    async fn other_request(
        &self,
        endpoint: &Url,
        fields: &[(&str, &str)],
    ) -> Result<Document, Failure> {
        let (request, proof) = self.request(endpoint, fields)?;
        let answer = self.post(request, OTHER_WAIT).await?;
        let document = Document::from_json_or_form(&answer.body).unwrap_or_default();
        Failure::of_answer(&answer, &document, &self.secrets(fields, &proof))
            .map_or(Ok(document), Err)
    }

    async fn post(&self, request: Request, wait: Duration) -> Result<Answer, Failure> {
        Ok(self.net.fetch(&self.authority.route, Connection::Fresh, request, wait).await?)
    }

    /// Empty fields are left out, since some servers refuse them.
    fn request(
        &self,
        endpoint: &Url,
        fields: &[(&str, &str)],
    ) -> Result<(Request, Proof), Failure> {
        let unusable = |error: &dyn std::fmt::Display| {
            Failure::not_spent(format!("the client's credential cannot be used: {error}"))
        };
        let proof =
            self.authority.client.as_ref().map(|client| client.prove(self.authority.audience()));
        let proof = proof.transpose().map_err(|error| unusable(&error))?.unwrap_or_default();
        let all = fields
            .iter()
            .copied()
            .chain(proof.fields.iter().map(|(name, value)| (*name, value.expose())));
        let form = url::form_urlencoded::Serializer::new(String::with_capacity(4096))
            .extend_pairs(all.filter(|(_, value)| !value.is_empty()))
            .finish();

        let mut request = Request::new(Method::POST, endpoint.clone());
        *request.body_mut() =
            Some(bytes::Bytes::from_owner(zeroize::Zeroizing::new(form.into_bytes())).into());
        let headers = request.headers_mut();
        headers.insert(ACCEPT, HeaderValue::from_static("application/json"));
        headers.insert(CONTENT_TYPE, HeaderValue::from_static("application/x-www-form-urlencoded"));
        if let Some(authorization) = &proof.authorization {
            headers.insert(
                AUTHORIZATION,
                authorization.expose().parse().map_err(|error| unusable(&error))?,
            );
        }
        Ok((request, proof))
    }

    fn secrets<'s>(&'s self, fields: &[(&str, &'s str)], proof: &'s Proof) -> Vec<&'s str> {
        let in_fields = fields
            .iter()
            .filter(|(name, _)| !PUBLIC_FIELDS.contains(name))
            .map(|(_, value)| *value);
        let client_secret = self.authority.client.as_ref().and_then(|client| client.secret());
        let in_proof = proof
            .fields
            .iter()
            .map(|(_, value)| value)
            .chain(&proof.authorization)
            .chain(client_secret);
        in_fields.chain(in_proof.map(Secret::expose)).collect()
    }

    fn resource(&self) -> &str {
        self.authority.resource.as_deref().unwrap_or_default()
    }
}

fn with_params<'a>(mut fields: Fields<'a>, params: &'a Params) -> Fields<'a> {
    fields.extend(params.iter().map(|(name, value)| (name.as_str(), value.as_str())));
    fields
}
