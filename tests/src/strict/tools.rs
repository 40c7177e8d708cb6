//! The MCP side, which is rmcp's.

use std::borrow::Cow;
use std::sync::Arc;
use std::time::Duration;

use axum::response::{IntoResponse, Response};
use broker_client::proto::send::MAX_BODY_BYTES;
use http_body_util::Full;
use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, ListToolsResult,
    PaginatedRequestParams, ProgressNotificationParam, ProtocolVersion, ServerCapabilities,
    ServerConfig, Tool,
};
use rmcp::service::RequestContext;
use rmcp::transport::streamable_http_server::session::never::NeverSessionManager;
use rmcp::transport::streamable_http_server::{StreamableHttpServerConfig, StreamableHttpService};
use rmcp::{ErrorData, RoleServer, ServerHandler};
use serde_json::{Value, json};

use crate::mock::Seen;

/// Each tool's name, description, argument and that argument's type.
const TOOLS: [[&str; 4]; 4] = [
    ["echo", "Returns the text", "text", "string"],
    ["blob", "Returns that many bytes of text", "bytes", "integer"],
    ["progress", "Reports progress that many times", "steps", "integer"],
    ["sleep", "Answers after that many milliseconds", "ms", "integer"],
];

#[derive(Clone)]
struct Tools {
    revisions: Vec<ProtocolVersion>,
}

pub(super) async fn serve(revisions: Vec<ProtocolVersion>, seen: Seen) -> Response {
    let config = StreamableHttpServerConfig::default()
        .with_legacy_session_mode(false)
        .with_json_response(true)
        .with_max_request_body_bytes(MAX_BODY_BYTES)
        .with_stateless_protocol_metadata_required(
            !revisions.iter().any(ProtocolVersion::has_initialize),
        );
    let tools = Tools { revisions };
    let service = StreamableHttpService::new(
        move || Ok(tools.clone()),
        Arc::new(NeverSessionManager::default()),
        config,
    );
    let request = http::Request::builder().method(seen.method.as_str()).uri(seen.path);
    let mut request = request.body(Full::new(seen.body)).unwrap();
    *request.headers_mut() = seen.headers;
    service.handle(request).await.into_response()
}

impl ServerHandler for Tools {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
    }

    fn supported_protocol_versions(&self) -> Cow<'static, [ProtocolVersion]> {
        self.revisions.clone().into()
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools = TOOLS.map(|[name, description, argument, kind]| {
            let schema = json!({ "type": "object", "properties": { argument: { "type": kind } }, "required": [argument] });
            Tool::new(name, description, rmcp::model::object(schema))
        });
        Ok(ListToolsResult::with_all_items(tools.into()))
    }

    async fn call_tool(
        &self,
        call: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let arguments = Value::from(call.arguments.unwrap_or_default());
        let missing = |name| ErrorData::invalid_params(format!("{name} is required"), None);
        let number = |name| arguments[name].as_u64().ok_or_else(|| missing(name));
        let text = match &*call.name {
            "echo" => arguments["text"].as_str().ok_or_else(|| missing("text"))?.to_owned(),
            "blob" => "x".repeat(number("bytes")? as usize),
            "progress" => {
                if let Some(token) = context.meta.get_progress_token() {
                    for step in 1..=number("steps")? {
                        let progress = ProgressNotificationParam::new(token.clone(), step as f64);
                        let _ = context.peer.notify_progress(progress).await;
                    }
                }
                "done".into()
            }
            "sleep" => {
                tokio::time::sleep(Duration::from_millis(number("ms")?)).await;
                "done".into()
            }
            _ => return Err(ErrorData::invalid_params("unknown tool", None)),
        };
        Ok(CallToolResult::success(vec![ContentBlock::text(text)]).into())
    }
}
