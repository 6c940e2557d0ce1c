//! The port for probes and Prometheus: HTTP and gRPC health, and `/metrics`.

use std::net::SocketAddr;
use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use anyhow::Context;
use axum::http::{StatusCode, header};
use axum::routing::get;
use tonic::service::Routes;
use tonic_health::ServingStatus;
use tonic_health::pb::health_server::HealthServer;
use tonic_health::server::{HealthReporter, HealthService};

use super::Telemetry;

/// The gRPC health service that tells readiness. The unnamed one tells that the process answers.
const READY: &str = "ready";

/// Whether the process is in touch with Redis and is not stopping.
#[derive(Clone, Debug, Default)]
pub struct Health {
    reporter: HealthReporter,
    is_ready: Arc<AtomicBool>,
}

impl Health {
    pub(crate) async fn set_ready(&self, is_ready: bool) {
        self.is_ready.store(is_ready, Relaxed);
        let status = if is_ready { ServingStatus::Serving } else { ServingStatus::NotServing };
        self.reporter.set_service_status(READY, status).await;
    }

    pub(crate) fn routes(&self) -> Routes {
        Routes::new(HealthServer::new(HealthService::from_health_reporter(self.reporter.clone())))
    }
}

impl Telemetry {
    pub async fn serve(&self, address: SocketAddr, health: &Health) -> anyhow::Result<()> {
        let listener = tokio::net::TcpListener::bind(address).await;
        let listener = listener.with_context(|| format!("cannot serve --metrics on {address}"))?;
        tracing::info!("metrics and health at http://{}/metrics", listener.local_addr()?);
        health.set_ready(false).await;
        let prometheus = self.prometheus.clone();
        let is_ready = health.is_ready.clone();
        let metrics = async move || {
            let mut text = Vec::new();
            let exported =
                prometheus.export(&mut text).map_err(|_| StatusCode::SERVICE_UNAVAILABLE);
            exported.map(|()| ([(header::CONTENT_TYPE, "text/plain; version=0.0.4")], text))
        };
        let readiness = async move || match is_ready.load(Relaxed) {
            true => StatusCode::OK,
            false => StatusCode::SERVICE_UNAVAILABLE,
        };
        let router = (health.routes().into_axum_router())
            .route("/metrics", get(metrics))
            .route("/healthz", get(StatusCode::OK))
            .route("/readyz", get(readiness))
            .fallback(StatusCode::NOT_FOUND);
        tokio::spawn(axum::serve(listener, router).into_future());
        Ok(())
    }
}
