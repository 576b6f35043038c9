//! What a Kubernetes controller keeps: a list, brought up to date by a watch, and made anew only when it is told to.

use super::server::ApiServer;
use super::{CONFIG_MAPS, Objects, entries, entry, version_of};
use crate::shell::lock;
use anyhow::{Context, Result};
use serde_json::Value;
use std::io::{BufRead, BufReader};
use std::process::Stdio;
use std::sync::Mutex;

#[derive(Default)]
pub struct Informer {
    pub objects: Mutex<Objects>,
    reached: Mutex<Option<i64>>,
}

impl Informer {
    /// Watches for a second or two, from where the last call ended.
    pub fn advance(&self, server: &ApiServer) -> Result<()> {
        let mut reached = lock(&self.reached);
        let Some(from) = *reached else {
            let list = server.get(CONFIG_MAPS)?;
            (*lock(&self.objects), *reached) = (entries(&list)?, Some(version_of(&list)?));
            return Ok(());
        };
        let path = format!("{CONFIG_MAPS}?watch=true&timeoutSeconds=2&resourceVersion={from}");
        let mut curl = server.curl(&path, 4).stdout(Stdio::piped()).stderr(Stdio::null()).spawn()?;
        let lines = BufReader::new(curl.stdout.take().context("no output")?).lines();
        let taken = lines.map_while(Result::ok).try_for_each(|line| self.take(&line, &mut reached));
        curl.wait()?;
        taken
    }

    fn take(&self, line: &str, reached: &mut Option<i64>) -> Result<()> {
        let event: Value = serde_json::from_str(line)?;
        if event["object"]["code"] == 410 {
            *reached = None;
            return Ok(());
        }
        let (name, version) = entry(&event["object"])?;
        match event["type"] == "DELETED" {
            true => lock(&self.objects).remove(&name),
            false => lock(&self.objects).insert(name, version),
        };
        *reached = Some(version);
        Ok(())
    }
}
