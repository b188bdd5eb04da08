//! What a handler is given: its connection, and the request that the connection has in hand.

use std::cell::{Cell, OnceCell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::ApiKey;
use kafka_protocol::protocol::{Decodable, StrBytes};

use super::access::Access;
use super::error_counts;
use super::error_fields::denial;
use super::throttling::Throttled;
use crate::coordinator::group::Client;
use crate::network::{Closing, Permit};
use crate::protocol::AclOperation::ClusterAction;
use crate::protocol::{Api, ApiError, Needs, Request, SHARE_STATE_APIS};
use crate::quota;
use crate::security::{Requester, Session};
use crate::shard::Shard;
use crate::sharing::OpenedSessions;

pub struct Context {
    pub shard: Rc<Shard>,
    /// Its place in the settings' listeners.
    pub listener: usize,
    pub session: Session,
    pub(super) requester: Requester,
    pub(super) quotas: quota::Client,
    pub(super) share_sessions: OpenedSessions,
    /// Whether there has been a ConsumerGroupHeartbeat, and the last got its coordinator's answer.
    pub(super) has_followed_heartbeats: Cell<bool>,
    shown_host: OnceCell<Arc<str>>,
    /// These three are of the request in hand. Produce, Fetch and ShareFetch never are.
    api: Cell<ApiKey>,
    client_id: RefCell<Option<StrBytes>>,
    permit: Cell<Option<Permit>>,
}

impl Context {
    pub fn new(shard: Rc<Shard>, listener: usize, session: Session) -> Self {
        let (requester, api) = (session.requester(), Cell::new(ApiKey::ApiVersions));
        let (client_id, permit, has_followed_heartbeats) = Default::default();
        let quotas = quota::Client::new(shard.throttles.clients.clone(), shard.stopwatch.clone());
        let share_sessions = OpenedSessions::new(shard.clone());
        Self {
            shard,
            listener,
            session,
            requester,
            quotas,
            share_sessions,
            has_followed_heartbeats,
            shown_host: OnceCell::new(),
            api,
            client_id,
            permit,
        }
    }

    pub(super) fn take_in_hand(&self, request: &mut Request, permit: Permit) {
        let is_for_brokers = matches!(
            (request.api, request.version),
            (ApiKey::WriteTxnMarkers, _) | (ApiKey::AddPartitionsToTxn, 4..)
        ) || SHARE_STATE_APIS.iter().any(|api| api.key == request.api);
        self.put_under_quotas(request, is_for_brokers);
        self.api.set(request.api);
        self.client_id.replace(request.client_id.take());
        self.permit.set(Some(permit));
    }

    /// A request that waits for other clients' requests does this first, so that the memory that it
    /// was admitted with does not keep them out.
    pub(super) fn release_request(&self) {
        self.client_id.take();
        self.permit.take();
    }

    pub(super) fn client(&self) -> Client {
        let id = self.client_id.borrow().as_deref().unwrap_or_default().into();
        // Kafka's tools show an address after a slash.
        let host = self.shown_host.get_or_init(|| format!("/{}", self.session.host).into());
        Client { id, host: host.clone() }
    }

    pub(super) fn access(&self) -> Access<'_> {
        Access::new(&self.shard, &self.requester, self.api.get())
    }

    pub(super) fn is_between_brokers(&self) -> bool {
        self.shard.with_view(|_, config| {
            let listener = config.listeners.get(self.listener);
            listener.is_some_and(|it| it.name == config.inter_broker_listener)
        })
    }

    /// Brokers use one listener, so no client of another is one, whatever the ACLs say.
    pub(super) fn check_is_broker(&self) -> Result<(), ResponseError> {
        self.access().check_cluster(ClusterAction)?;
        self.is_between_brokers().then_some(()).ok_or(ResponseError::ClusterAuthorizationFailed)
    }

    pub(super) async fn run<Body: Decodable, Response: Throttled>(
        &self,
        request: &mut Request,
        handle: impl AsyncFnOnce(&Self, Body, i16) -> Response,
    ) -> Result<Bytes, Closing> {
        self.check_whole_request().map_err(|_| Closing::Forbidden(request.api))?;
        self.respond(request, handle).await
    }

    /// For an API that needs an operation on the cluster. `refuse` answers a client that lacks it.
    pub(super) async fn run_or_refuse<Body: Decodable, Response: Throttled>(
        &self,
        request: &mut Request,
        handle: impl AsyncFnOnce(&Self, Body, i16) -> Response,
        refuse: fn(Body, ApiError, i16) -> Response,
    ) -> Result<Bytes, Closing> {
        let guarded = async |context: &Self, body, version| match context.check_whole_request() {
            Ok(()) => handle(context, body, version).await,
            Err(error) => refuse(body, denial(error), version),
        };
        self.respond(request, guarded).await
    }

    fn check_whole_request(&self) -> Result<(), ResponseError> {
        match Api::find(self.api.get() as i16).map(|api| api.needs) {
            Ok(Needs::OnCluster(operation)) => self.access().check_cluster(operation),
            _ => Ok(()),
        }
    }

    async fn respond<Body: Decodable, Response: Throttled>(
        &self,
        request: &mut Request,
        handle: impl AsyncFnOnce(&Self, Body, i16) -> Response,
    ) -> Result<Bytes, Closing> {
        // Boxed with its body, so that no request pays for the size of the largest.
        Box::pin(async {
            let body = request.decode()?;
            request.body = Bytes::new();
            let mut response = handle(self, body, request.version).await;
            response.each_error_code(|code| error_counts::note(&self.shard, request.api, code));
            response.set_throttle_time(self.quotas.throttle_ms());
            Ok(request.encode(&response)?)
        })
        .await
    }
}
