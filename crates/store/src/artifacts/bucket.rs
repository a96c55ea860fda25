//! Artifacts in an S3-compatible store.

use super::SETTLING_TIME;
use futures::TryStreamExt;
use object_store::aws::{AmazonS3Builder, AmazonS3ConfigKey};
use object_store::{
    ObjectMeta, ObjectStore, ObjectStoreExt, RetryConfig, buffered::BufWriter, path::Path,
};
use std::{fs::File, io, sync::Arc, time::Duration};
use tokio::io::AsyncWriteExt;

pub(super) struct Bucket {
    url: String,
    objects: Arc<dyn ObjectStore>,
    prefix: Path,
}

impl Bucket {
    /// `settings` are the environment's `AWS_…` variables.
    pub(super) fn at(
        url: &str,
        settings: impl Iterator<Item = (String, String)>,
    ) -> io::Result<Self> {
        let retry = RetryConfig { retry_timeout: Duration::from_mins(1), ..RetryConfig::default() };
        // The library's limit for a whole request would cut a large download off.
        let options = object_store::ClientOptions::new()
            .with_timeout_disabled()
            .with_read_timeout(Duration::from_secs(30));
        let builder =
            AmazonS3Builder::new().with_url(url).with_retry(retry).with_client_options(options);
        let settings = settings.filter_map(|(name, value)| {
            Some((name.to_lowercase().parse::<AmazonS3ConfigKey>().ok()?, value))
        });
        let objects = settings
            .fold(builder, |builder, (key, value)| builder.with_config(key, value))
            .build()?;
        Ok(Self {
            url: url.trim_end_matches('/').to_owned(),
            objects: Arc::new(objects),
            prefix: url.splitn(4, '/').nth(3).unwrap_or_default().into(),
        })
    }

    pub(super) fn url(&self) -> &str {
        &self.url
    }

    fn path(&self, id: &str) -> Path {
        self.prefix.clone().join(id)
    }

    pub(super) async fn put(&self, id: &str, file: File) -> io::Result<()> {
        let mut upload =
            BufWriter::new(self.objects.clone(), self.path(id)).with_max_concurrency(2);
        tokio::io::copy_buf(
            &mut tokio::io::BufReader::with_capacity(1 << 20, tokio::fs::File::from_std(file)),
            &mut upload,
        )
        .await?;
        upload.shutdown().await
    }

    pub(super) async fn get(&self, id: &str) -> io::Result<File> {
        let mut file = tokio::fs::File::from_std(tempfile::tempfile()?);
        let mut parts = self.objects.get(&self.path(id)).await?.into_stream();
        while let Some(part) = parts.try_next().await? {
            file.write_all(&part).await?;
        }
        tokio::io::AsyncSeekExt::rewind(&mut file).await?;
        Ok(file.into_std().await)
    }

    /// Only what is named like an artifact, since the bucket may hold other things.
    pub(super) async fn settled(&self) -> io::Result<Vec<String>> {
        let listed = self.objects.list_with_delimiter(Some(&self.prefix)).await?.objects;
        let names = listed
            .iter()
            .filter(|object| is_settled(object))
            .filter_map(|object| object.location.filename());
        Ok(names
            .filter(|name| name.len() == 64 && hex::decode(name).is_ok())
            .map(str::to_owned)
            .collect())
    }

    pub(super) async fn delete_if_settled(&self, id: &str) -> io::Result<()> {
        if is_settled(&self.objects.head(&self.path(id)).await?) {
            self.objects.delete(&self.path(id)).await?;
        }
        Ok(())
    }
}

fn is_settled(object: &ObjectMeta) -> bool {
    crate::now() - object.last_modified.timestamp_millis() > SETTLING_TIME.as_millis() as i64
}
