//! Traces, metrics, logs and health, as a collector and a kubelet see them.

use std::io::{Read, Write};
use std::sync::{Arc, Mutex};

use axum::body::Bytes;
use opentelemetry_proto::tonic::collector::metrics::v1::metrics_service_server::{
    MetricsService, MetricsServiceServer,
};
use opentelemetry_proto::tonic::collector::metrics::v1::{
    ExportMetricsServiceRequest, ExportMetricsServiceResponse,
};
use opentelemetry_proto::tonic::collector::trace::v1::trace_service_server::{
    TraceService, TraceServiceServer,
};
use opentelemetry_proto::tonic::collector::trace::v1::{
    ExportTraceServiceRequest, ExportTraceServiceResponse,
};
use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use opentelemetry_proto::tonic::metrics::v1::number_data_point::Value;
use opentelemetry_proto::tonic::trace::v1::Span;
use prost::Message;
use tonic::{Request, Response, Status};
use tonic_health::pb::health_check_response::ServingStatus;
use tonic_health::pb::{HealthCheckRequest, health_client::HealthClient};

use crate::rig::process::{Process, wait_until};
use crate::rig::proxy::{Proxy, RUNTIME, Target};
use crate::rig::{Rig, experiment};

fn http_get(process: &Process, path: &str) -> String {
    let address = process.await_log("metrics and health at http://").replace("/metrics", "");
    let mut stream = std::net::TcpStream::connect(address).unwrap();
    let mut response = String::new();
    stream.write_all(format!("GET {path} HTTP/1.0\r\n\r\n").as_bytes()).unwrap();
    stream.read_to_string(&mut response).unwrap();
    response
}

/// Reads a metric from the Prometheus endpoint. It is 0 until the process exports it.
pub fn metric(process: &Process, name: &str) -> f64 {
    let value = |line: &str| line.strip_prefix(name)?.strip_prefix(' ')?.parse().ok();
    http_get(process, "/metrics").lines().find_map(value).unwrap_or(0.0)
}

/// A fake collector, which takes OTLP over both gRPC and HTTP.
#[derive(Clone, Default)]
struct Collector {
    spans: Arc<Mutex<Vec<Span>>>,
    sums: Arc<Mutex<Vec<SumPoint>>>,
}

/// One exported value of a counter.
struct SumPoint {
    name: String,
    value: f64,
}

#[tonic::async_trait]
impl TraceService for Collector {
    async fn export(
        &self,
        request: Request<ExportTraceServiceRequest>,
    ) -> Result<Response<ExportTraceServiceResponse>, Status> {
        let scopes = request
            .into_inner()
            .resource_spans
            .into_iter()
            .flat_map(|resource| resource.scope_spans);
        self.spans.lock().unwrap().extend(scopes.flat_map(|scope| scope.spans));
        Ok(Response::new(Default::default()))
    }
}

#[tonic::async_trait]
impl MetricsService for Collector {
    async fn export(
        &self,
        request: Request<ExportMetricsServiceRequest>,
    ) -> Result<Response<ExportMetricsServiceResponse>, Status> {
        let scopes = request
            .into_inner()
            .resource_metrics
            .into_iter()
            .flat_map(|resource| resource.scope_metrics);
        for metric in scopes.flat_map(|scope| scope.metrics) {
            if let Some(Data::Sum(sum)) = metric.data
                && let Some(Value::AsDouble(value)) = sum.data_points[0].value
            {
                self.sums.lock().unwrap().push(SumPoint { name: metric.name, value });
            }
        }
        Ok(Response::new(Default::default()))
    }
}

impl Collector {
    fn start(&self) -> String {
        let traces = self.clone();
        let metrics = self.clone();
        let traces = async move |body: Bytes| {
            TraceService::export(&traces, Request::new(Message::decode(body).unwrap()))
                .await
                .unwrap();
        };
        let metrics = async move |body: Bytes| {
            MetricsService::export(&metrics, Request::new(Message::decode(body).unwrap()))
                .await
                .unwrap();
        };
        let router = tonic::service::Routes::new(TraceServiceServer::new(self.clone()))
            .add_service(MetricsServiceServer::new(self.clone()))
            .into_axum_router()
            .route("/v1/traces", axum::routing::post(traces))
            .route("/v1/metrics", axum::routing::post(metrics));
        let listener = RUNTIME.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        RUNTIME.spawn(axum::serve(listener, router).into_future());
        url
    }
}

#[test]
fn a_collector_gets_one_trace_an_update_and_the_metrics() {
    let mut rig = Rig::new();
    let collector = Collector::default();
    let url = collector.start();
    let start = |subcommand, protocol| {
        rig.spawn(rig.command(subcommand).envs([
            ("OTEL_EXPORTER_OTLP_ENDPOINT", &url[..]),
            ("OTEL_EXPORTER_OTLP_PROTOCOL", protocol),
            ("OTEL_BSP_SCHEDULE_DELAY", "100"),
            ("OTEL_METRIC_EXPORT_INTERVAL", "200"),
        ]))
    };
    let _processes =
        [start("learner", "grpc"), start("actor", "grpc"), start("actor", "http/protobuf")];
    wait_until("both actors", || rig.status()["learners"][0]["actor_threads"] == 2);
    rig.submit(&experiment("traced", 2));

    wait_until("an update with its learning, and the play of both actors", || {
        let spans = collector.spans.lock().unwrap();
        let children = |parent: &Span, name: &str| -> Vec<&Span> {
            let is_child = |span: &&Span| {
                (&span.trace_id, &span.parent_span_id) == (&parent.trace_id, &parent.span_id)
            };
            spans.iter().filter(is_child).filter(|span| span.name == name).collect()
        };
        spans.iter().filter(|span| span.name == "update" && span.parent_span_id.is_empty()).any(
            |update| {
                let rollouts = children(update, "rollout");
                children(update, "learn").len() == 1
                    && rollouts.len() >= 2
                    && rollouts.iter().all(|rollout| children(rollout, "play").len() == 1)
            },
        )
    });
    for name in ["brink.learner.episodes", "brink.learner.waiting", "brink.actor.episodes"] {
        wait_until(name, || {
            collector.sums.lock().unwrap().iter().any(|sum| sum.name == name && sum.value > 0.0)
        });
    }
    rig.finish();
}

#[test]
fn probes_prometheus_and_json_logs_work_beside_a_dead_collector() {
    let mut rig = Rig::new();
    let dead_collector = Proxy::to(Target::Nowhere);
    let start = |subcommand| {
        let mut command = rig.command(&format!("{subcommand} --metrics 127.0.0.1:0 --json-logs"));
        rig.spawn(
            command
                .env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{}", dead_collector.address)),
        )
    };
    let mut processes = [start("learner"), start("actor")];
    rig.submit(&experiment("watched", 0));
    rig.finish();
    wait_until("an attempt to export", || dead_collector.rules().connection_count > 0);
    let [learner, actor] = &processes;
    assert_eq!(metric(learner, "brink_learner_runs_finished_total"), 3.0);
    assert!(metric(actor, "brink_actor_episodes_total") >= 2.0 * crate::rig::EPISODES as f64);

    let actor_address = actor.await_log("health at http://").replace("/metrics", "");
    for address in [learner.await_log("listening on "), actor_address] {
        let channel = tonic::transport::Endpoint::from_shared(format!("http://{address}")).unwrap();
        let mut client = HealthClient::new(RUNTIME.block_on(channel.connect()).unwrap());
        let health = RUNTIME.block_on(client.check(HealthCheckRequest { service: "ready".into() }));
        assert_eq!(health.unwrap().get_ref().status(), ServingStatus::Serving);
    }
    assert!(processes.iter().all(|process| http_get(process, "/readyz").contains("200 OK")));
    rig.to_redis.redirect(Target::Nowhere);
    rig.actors_to_redis.redirect(Target::Nowhere);
    for process in &mut processes {
        wait_until("it to miss Redis", || http_get(process, "/readyz").contains("503"));
        assert!(http_get(process, "/healthz").contains("200 OK"));
        process.signal("TERM");
        assert_eq!(process.exit_code(), 0);
        for line in process.log().lines() {
            assert!(
                serde_json::from_str::<serde_json::Value>(line).unwrap()["message"].is_string()
            );
        }
    }
}
