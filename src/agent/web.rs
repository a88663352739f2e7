//! `web_search` and `web_fetch`.

use std::path::Path;
use std::time::Duration;

use serde_json::json;

use super::Agent;
use super::calls::CallResult;
use super::capabilities::Setback;
use super::events::{Browsing, Event};
use super::turn::Halt;
use crate::config::capabilities::SearchService;
use crate::error::{Error, Result};
use crate::files::library;
use crate::gate::{ServiceCall, Ticket};
use crate::ledger::data;
use crate::model::Call;
use crate::net::{self, Url, header};
use crate::tools::capabilities::{Fetch, WEB_FETCH, WEB_SEARCH};
use crate::web::index::Index;
use crate::web::{Hit, service};
use crate::{digest, text};

const MOST_REDIRECTS: usize = 10;

/// The last one that was fetched, so that its later parts come from the same text.
pub struct Page {
    asked: String,
    /// Where the redirects led.
    url: Url,
    text: String,
}

impl Agent<'_> {
    pub(super) async fn web_search(&mut self, ticket: &Ticket, query: &str) -> Result<CallResult, Setback> {
        let settings = &self.config.settings;
        if query.trim().is_empty() {
            return Err(Error::new("`query` is empty").into());
        }
        let (hits, source) = match (settings.search_service(), settings.search_folder()) {
            (Some(service), _) => (self.ask_service(ticket, service, query).await?, "a web search"),
            (None, Some(folder)) => (self.search_folder(ticket, folder, query).await?, "the user's documents"),
            (None, None) => return Err(Error::new("neither `web.service` nor `web.folder` is set").into()),
        };
        self.listener.show(Event::Browsed(Browsing::Search(query)));
        let hits = hits.iter().take(settings.web.results.into());
        let found: Vec<String> = hits.map(|hit| format!("{}\n{}\n{}", hit.title, hit.place, hit.text)).collect();
        if found.is_empty() {
            return Ok(CallResult { text: self.prompts.get("web-nothing").into(), ..CallResult::default() });
        }
        let (found, masked) = self.config.masker.text(&found.join("\n\n"))?;
        let details = data::Outcome { masked: (masked > 0).then_some(masked), ..Default::default() };
        let found = text::head(&found, self.result_bytes());
        Ok(CallResult { text: self.untrusted(source, found), for_user: found.into(), details, ..CallResult::default() })
    }

    /// A model without tool calls cannot ask, so it is brought the page that the request names, or else a search.
    pub(super) async fn look_up(&mut self, request: &str, may_search: bool) -> Result<Option<String>, Halt> {
        let words = request.split_whitespace().map(|word| word.trim_matches(|c| "<>()\"'`,.;:?!".contains(c)));
        let address = words.into_iter().find(|word| word.starts_with("http://") || word.starts_with("https://"));
        let (name, arguments) = match address {
            Some(url) => (WEB_FETCH, json!({"url": url})),
            None if may_search => (WEB_SEARCH, json!({"query": request})),
            None => return Ok(None),
        };
        if !self.tools.iter().any(|tool| tool.name == name) {
            return Ok(None);
        }
        let call = Call { id: Call::new_id(), name: name.into(), arguments: arguments.to_string(), ..Call::default() };
        let result = self.run_call(&call).await?;
        // Such a model would make up what it could not read.
        if result.failed {
            return Err(Error::new(result.text).into());
        }
        Ok(Some(result.for_user).filter(|found| !found.is_empty()))
    }

    async fn ask_service(&mut self, ticket: &Ticket, service: SearchService, query: &str) -> Result<Vec<Hit>, Setback> {
        let request = service::request(self.config, service, query)?;
        let server = request.url.origin().ascii_serialization();
        let permit = self.admit(ticket, ServiceCall { task: "search", server: server.clone(), input: query.into() });
        let permit = permit.await??;
        let (permit, limit) = (self.gate.admit_call(permit, request)?, self.config.settings.limits.page_bytes);
        let answer = async {
            let response = net::Client::default().send(permit).await.map_err(|failure| {
                Error::new(format!("{server} cannot be reached: {}", failure.cause)).hint("Check `web.url`.")
            })?;
            service::hits(service, response.status(), &net::read_limited(response, limit, "limits.page_bytes").await?)
        };
        self.in_web_time(answer).await
    }

    async fn search_folder(&mut self, ticket: &Ticket, folder: &Path, query: &str) -> Result<Vec<Hit>, Setback> {
        let (config, folder) = (self.config, self.resolve(&folder.to_string_lossy()));
        if !folder.is_dir() {
            return Err(Error::new(format!("`web.folder`: {} is not a folder", folder.display())).into());
        }
        let name = format!("documents-{}.sqlite", &digest::of(folder.as_os_str().as_encoded_bytes())[..16]);
        let search = library::Search { query: query.into(), folder, size_limit: config.settings.limits.file_bytes };
        let permit = self.admit(ticket, search).await??;
        let file = (!self.is_ephemeral).then(|| config.home.cache().join(name));
        let (mut index, known) = Index::open(file.as_deref())?;
        let add = |mut document: library::Document| {
            if let Some(text) = &mut document.text {
                *text = config.redactor.text(config.masker.text(text)?.0);
            }
            index.add(document)
        };
        if !self.sandbox.documents(&self.gate.policy, (permit, known.clone()), &self.cancel, add).await? {
            return Err(Halt::Interrupted.into());
        }
        Ok(index.search(&known, query, config.settings.web.results)?)
    }

    pub(super) async fn web_fetch(&mut self, ticket: &Ticket, fetch: Fetch) -> Result<CallResult, Setback> {
        let offset = fetch.offset.unwrap_or(0);
        let page = match self.page.take().filter(|page| offset > 0 && page.asked == fetch.url) {
            Some(page) => page,
            None => self.download(ticket, fetch.url).await?,
        };
        self.listener.show(Event::Browsed(Browsing::Page(page.url.as_str())));
        let (total, start) = (page.text.len(), text::head(&page.text, offset).len());
        let part = text::head(&page.text[start..], self.result_bytes().max(4));
        let (next, mut said) = (start + part.len(), self.untrusted(page.url.as_str(), part));
        if part.is_empty() && offset > 0 {
            said = self.prompts.fill("web-past-end", &[("total", &total)]);
        } else if next < total {
            said = self.prompts.fill("web-part", &[("text", &said), ("next", &next), ("total", &total)]);
        }
        let for_user = part.into();
        self.page = Some(page);
        Ok(CallResult { text: said, for_user, ..CallResult::default() })
    }

    /// Each redirect is a fetch of its own before the gate.
    async fn download(&mut self, ticket: &Ticket, asked: String) -> Result<Page, Setback> {
        let (settings, mut url) = (&self.config.settings, web_address(Url::parse(asked.trim()).ok(), &asked)?);
        for _ in 0..=MOST_REDIRECTS {
            let fetch = self.gate.fetch_of(url.clone(), &settings.web.hosts);
            let permit = self.admit(ticket, fetch).await??;
            let (permit, hosts) = self.gate.admit_fetch(permit)?;
            let failed = |failure: net::Failure| Error::new(format!("{url} cannot be fetched: {}", failure.cause));
            let response = self.in_web_time(async { net::guarded::get(permit, hosts).await.map_err(failed) }).await?;
            let field =
                |name| response.headers().get(name).map(|it| String::from_utf8_lossy(it.as_bytes()).into_owned());
            let (status, content_type) = (response.status(), field(header::CONTENT_TYPE).unwrap_or_default());
            if let Some(next) = field(header::LOCATION).filter(|_| status.is_redirection()) {
                url = web_address(url.join(&next).ok(), &next)?;
                continue;
            }
            if !status.is_success() {
                return Err(Error::new(format!("{url} answered {status}")).into());
            }
            let bytes = self.in_web_time(net::read_limited(response, settings.limits.page_bytes, "limits.page_bytes"));
            let (bytes, limit) = (bytes.await?, Duration::from_millis(settings.web.timeout_ms));
            let text = self.sandbox.readable(&self.gate.policy, (&bytes, content_type), limit, &self.cancel).await?;
            return Ok(Page { asked, url, text: self.config.masker.text(&text.ok_or(Halt::Interrupted)?)?.0 });
        }
        Err(Error::new(format!("{asked} redirects more than {MOST_REDIRECTS} times, probably in a loop")).into())
    }

    async fn in_web_time<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T, Setback> {
        let limit = self.config.settings.web.timeout_ms;
        let outcome = self.cancel.or(tokio::time::timeout(Duration::from_millis(limit), work)).await;
        let late = |_| Error::new(format!("the server took longer than `web.timeout_ms`, which is {limit}"));
        Ok(outcome.ok_or(Halt::Interrupted)?.map_err(late)??)
    }

    fn untrusted(&self, source: &str, text: &str) -> String {
        let tag = &digest::of(text.as_bytes())[..16];
        self.prompts.fill("untrusted", &[("source", &source), ("tag", &tag), ("text", &text)])
    }
}

fn web_address(url: Option<Url>, written: &str) -> Result<Url> {
    let url = url.filter(|url| ["http", "https"].contains(&url.scheme()));
    let url =
        url.ok_or_else(|| Error::new(format!("`{}` is no http or https address", text::summary(written, 200))))?;
    if url.username().is_empty() && url.password().is_none() {
        return Ok(url);
    }
    Err(Error::new("an address with a user name or password in it is not fetched"))
}
