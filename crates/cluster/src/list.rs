//! Lists, page by page.

use kube::api::ListParams;
use plimsoll_objects::json::{Cursor, Fault};
use plimsoll_objects::store::raw;
use serde::Deserialize;

use crate::{Api, Error, Result, parse};

/// As kubectl's.
pub(crate) const PAGE_SIZE: u32 = 500;
/// Five million objects: only a server that never ends its list gets there.
pub(crate) const MAX_PAGES: usize = 10_000;
/// How often a list starts again because the server has dropped the version that it began at.
const MAX_RESTARTS: u32 = 2;

/// A part of a list, which is itself a list in JSON.
#[derive(Debug)]
pub struct Page(pub String);

impl Page {
    /// The text of each object.
    pub fn items(&self) -> Result<Vec<&str>> {
        let mut items = Vec::new();
        let read = Cursor::new(&self.0, 0).members(|cursor, key| match (key, cursor.peek()) {
            ("items", Some(b'[')) => cursor.elements(|cursor| raw(cursor).map(|item| items.push(item))),
            _ => cursor.skip(),
        });
        read.map(|()| items).map_err(Fault::into_error).map_err(Error::invalid)
    }

    /// Empty on the last page.
    fn continue_token(&self) -> Result<String> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct List {
            metadata: Metadata,
        }
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Metadata {
            r#continue: String,
        }
        parse(&self.0).map(|List { metadata }| metadata.r#continue)
    }
}

impl Api {
    /// What `read` makes of the text of each object.
    pub async fn list<T>(&self, read: impl Fn(&str) -> Result<T>) -> Result<Vec<T>> {
        let mut all = Vec::new();
        for page in self.pages().await? {
            page.items()?.into_iter().try_for_each(|text| read(text).map(|item| all.push(item)))?;
        }
        Ok(all)
    }

    /// They are all of one moment.
    pub async fn pages(&self) -> Result<Vec<Page>> {
        let mut query = ListParams {
            label_selector: self.label_selector.clone(),
            field_selector: self.field_selector.clone(),
            limit: Some(PAGE_SIZE),
            ..ListParams::default()
        };
        let (mut pages, mut restarts) = (Vec::new(), 0);
        while pages.len() < MAX_PAGES {
            let read = |text| Ok(Page(text)).and_then(|page| Ok((page.continue_token()?, page)));
            match self.client.request(self.url().list(&query), read).await {
                Ok((token, page)) => {
                    pages.push(page);
                    if token.is_empty() {
                        return Ok(pages);
                    }
                    query.continue_token = Some(token);
                }
                Err(error) if error.status() == Some(410) && restarts < MAX_RESTARTS => {
                    (pages, query.continue_token, restarts) = (Vec::new(), None, restarts + 1);
                }
                Err(error) => return Err(error),
            }
        }
        Err(endless())
    }
}

pub(crate) fn endless() -> Error {
    Error::invalid(format_args!("the list has more than {MAX_PAGES} pages, which is the limit"))
}
