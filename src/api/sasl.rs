//! SaslHandshake and SaslAuthenticate where no login is due. `network` serves those that are.

use kafka_protocol::ResponseError::IllegalSaslState;
use kafka_protocol::messages::{
    SaslAuthenticateRequest, SaslAuthenticateResponse, SaslHandshakeRequest, SaslHandshakeResponse,
};

use super::Context;

pub async fn handshake(_: &Context, _: SaslHandshakeRequest, _: i16) -> SaslHandshakeResponse {
    SaslHandshakeResponse::default().with_error_code(IllegalSaslState.code())
}

pub async fn authenticate(
    _: &Context,
    _: SaslAuthenticateRequest,
    _: i16,
) -> SaslAuthenticateResponse {
    SaslAuthenticateResponse::default()
        .with_error_code(IllegalSaslState.code())
        .with_error_message(Some("No login is in progress on this connection.".into()))
}
