//! The questions that we ask a scheduler ourselves, beside Ballista's.

use std::time::Duration;

use ballista_core::JobId;
use ballista_core::serde::protobuf::scheduler_grpc_client::SchedulerGrpcClient;
use ballista_core::serde::protobuf::{GetJobStatusParams, job_status::Status};
use evenkeel_engine::Result;
use tonic::Code;
use tonic::transport::{Channel, Endpoint};

use crate::security::Security;
use crate::{failed, root_cause};

const ANSWER_TIME: Duration = Duration::from_secs(20);

#[derive(Clone, Debug)]
pub struct SchedulerLink {
    client: SchedulerGrpcClient<Channel>,
    address: String,
    has_tls: bool,
}

impl SchedulerLink {
    /// It connects when it is first asked, on the runtime that made it. `address` is `host:port`.
    pub fn new(address: &str, security: &Security) -> Result<Self> {
        let endpoint = Endpoint::from_shared(format!("http://{address}")).and_then(|plain| security.secure(plain));
        let endpoint =
            endpoint.map_err(|cause| failed(format!("cannot connect to {address}: {}", root_cause(&cause))))?;
        let channel = endpoint.connect_timeout(ANSWER_TIME).timeout(ANSWER_TIME).connect_lazy();
        Ok(Self { client: SchedulerGrpcClient::new(channel), address: address.to_owned(), has_tls: security.has_tls() })
    }

    pub async fn is_running(&self, job: &JobId) -> Result<bool, tonic::Status> {
        let answer = self.client.clone().get_job_status(GetJobStatusParams { job_id: job.to_string() }).await?;
        let status = answer.into_inner().status.and_then(|job| job.status);
        Ok(matches!(status, Some(Status::Queued(_) | Status::Running(_))))
    }

    /// Says in plain words why the scheduler does not talk to us, if it does not.
    pub async fn check(&self) -> Result<(), String> {
        let Err(refusal) = self.is_running(&"none".into()).await else { return Ok(()) };
        let address = &self.address;
        if refusal.code() == Code::Unauthenticated {
            return Err(format!("the scheduler at {address} refuses: {}", refusal.message()));
        }
        let advice = match self.has_tls {
            _ if !self.listens().await => "",
            true => "; it needs --tls-cert with a certificate for that name, whose authority is in --cluster-ca",
            false => "; if it has TLS, write https:// before its address",
        };
        Err(format!("cannot talk to the scheduler at {address} ({}){advice}", root_cause(&refusal)))
    }

    pub async fn listens(&self) -> bool {
        let connecting = tokio::net::TcpStream::connect(&self.address);
        matches!(tokio::time::timeout(ANSWER_TIME, connecting).await, Ok(Ok(_)))
    }
}
