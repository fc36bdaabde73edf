"""Signing in and out."""

from fastapi import APIRouter, Request, Response

from perdure.server.console.forms import Text, see
from perdure.server.console.rendering import page
from perdure.server.guards import TOKEN_COOKIE, set_cookie

router = APIRouter()


@router.get("/sign-in")
def sign_in_page(request: Request, back: str = "") -> Response:
    return page(request, "sign_in", refused=False, back=back)


@router.post("/sign-in")
def sign_in(request: Request, token: Text, back: Text = "") -> Response:
    grant = request.app.state.access.by_token(token.strip())
    if grant is None or grant.user is not None:
        return page(request, "sign_in", status_code=401, refused=True, back=back)
    response = see("/", back)
    set_cookie(request, response, TOKEN_COOKIE, token.strip())
    return response


@router.post("/sign-out")
def sign_out() -> Response:
    response = see("/sign-in")
    response.delete_cookie(TOKEN_COOKIE)
    return response
