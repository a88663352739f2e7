//! The requests and answers of each search service.

use serde_json::{Value, json};

use super::Hit;
use crate::config::Config;
use crate::config::capabilities::SearchService::{self, Brave, Searxng, Tavily};
use crate::error::{Error, Result};
use crate::net::{self, HeaderValue, StatusCode, Url, header};
use crate::text;

const HIT_BYTES: usize = 800;

pub fn request(config: &Config, service: SearchService, query: &str) -> Result<net::Request> {
    let web = &config.settings.web;
    let (usual, path) = match service {
        Searxng => ("", "search"),
        Brave => ("https://api.search.brave.com", "res/v1/web/search"),
        Tavily => ("https://api.tavily.com", "search"),
    };
    let url = Url::parse(web.url.as_deref().unwrap_or(usual).trim()).ok();
    let mut url = url.filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(|| {
        Error::new("`web.url` is not an http or https URL").hint("Write it as in \"http://localhost:8888\".")
    })?;
    url.set_path(&format!("{}/{path}", url.path().trim_end_matches('/').trim_end_matches(&format!("/{path}"))));
    let mut request = net::Request::get("search", url);
    let json = HeaderValue::from_static("application/json");
    request.headers.insert(header::ACCEPT, json.clone());
    match service {
        Searxng => drop(request.url.query_pairs_mut().extend_pairs([("q", query), ("format", "json")])),
        Brave => drop(request.url.query_pairs_mut().extend_pairs([("q", query), ("count", &web.results.to_string())])),
        Tavily => {
            request.headers.insert(header::CONTENT_TYPE, json);
            request.body = Some(json!({"query": query, "max_results": web.results}).to_string().into());
        }
    }
    if let Some(variable) = web.key_variable() {
        let (name, scheme) = if service == Brave { ("x-subscription-token", "") } else { ("authorization", "Bearer ") };
        let key = config.variables.get(variable).and_then(|key| HeaderValue::try_from(format!("{scheme}{key}")).ok());
        let mut key =
            key.ok_or_else(|| Error::new("there is no key for the search service").hint(format!("Set {variable}.")))?;
        key.set_sensitive(true);
        request.headers.insert(name, key);
    }
    Ok(request)
}

pub fn hits(service: SearchService, status: StatusCode, body: &[u8]) -> Result<Vec<Hit>> {
    if !status.is_success() {
        return Err(Error::new(format!("the search service answered {status}")).hint(
            match (service, status.as_u16()) {
                (Searxng, 403) => "Add `json` to `search.formats` in SearXNG's settings.yml.",
                (_, 401 | 403 | 422) => "Check its key.",
                (_, 429) => "Wait, or raise its quota.",
                _ => "Check `web.url`.",
            },
        ));
    }
    let answer: Value = serde_json::from_slice(body).unwrap_or_default();
    let (list, words) =
        if service == Brave { (&answer["web"]["results"], "description") } else { (&answer["results"], "content") };
    // Brave leaves the list out when it is empty.
    if !list.is_array() && answer["type"] != "search" {
        return Err(
            Error::new("the search service's answer has no results list").hint("Check `web.service` and `web.url`.")
        );
    }
    let hit = |hit: &Value| {
        let field = |name: &str| text::summary(hit[name].as_str().unwrap_or_default(), HIT_BYTES);
        let text = field(words).replace("<strong>", "").replace("</strong>", "");
        Hit { title: field("title"), place: field("url"), text }
    };
    Ok(list.as_array().into_iter().flatten().map(hit).collect())
}
