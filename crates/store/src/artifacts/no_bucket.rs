//! Stands in for `bucket.rs` in a build without the feature `s3`, so that no caller needs a `cfg`.

use std::{fs::File, io};

/// There can be none, so only `at` is ever called.
pub(super) enum Bucket {}

impl Bucket {
    pub(super) fn at(_: &str, _: impl Iterator<Item = (String, String)>) -> io::Result<Self> {
        Err(io::Error::other("this program was built without ratchetflow's Cargo feature `s3`"))
    }

    pub(super) fn url(&self) -> &str {
        match *self {}
    }

    pub(super) async fn put(&self, _: &str, _: File) -> io::Result<()> {
        match *self {}
    }

    pub(super) async fn get(&self, _: &str) -> io::Result<File> {
        match *self {}
    }

    pub(super) async fn settled(&self) -> io::Result<Vec<String>> {
        match *self {}
    }

    pub(super) async fn delete_if_settled(&self, _: &str) -> io::Result<()> {
        match *self {}
    }
}
