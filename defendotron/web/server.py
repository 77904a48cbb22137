"""The explorer's web application. It serves the models that it was given, and opens no other file."""

import logging
from collections.abc import Sequence
from typing import Any

from flask import Flask, Response, abort, redirect, request
from waitress import create_server

from causal.diagnostics import format_parameter, use_parameter_formatter
from causal.exceptions import DefendotronError, InvalidParameterError
from defendotron.formats.json_format import serialize_model
from defendotron.rendering.flags import format_flag
from defendotron.web.templating import render_template
from defendotron.web.views.counterfactual import build_counterfactual_context
from defendotron.web.views.decision import apply_sliders, build_decision_context
from defendotron.web.views.inference import build_inference_context
from defendotron.web.views.state import ExplorerModel

LOOPBACK = "127.0.0.1"

_VIEWS = {"see": build_inference_context, "decide": build_decision_context, "twin": build_counterfactual_context}
_TITLES = {"see": "See and do", "decide": "Decide", "twin": "Twin worlds"}
_CONTENT_SECURITY_POLICY = "default-src 'self'; style-src 'self' 'unsafe-inline'; img-src data:; frame-ancestors 'none'"


def create_application(explorer_models: Sequence[ExplorerModel]) -> Flask:
    app = Flask(__name__)
    # Prevents DNS rebinding: another site could resolve its host name to this address and read the responses.
    app.config["TRUSTED_HOSTS"] = [LOOPBACK, "localhost"]
    models_by_name = {explorer_model.model.name: explorer_model for explorer_model in explorer_models}

    def get_requested_model() -> ExplorerModel:
        return models_by_name.get(request.args.get("source", explorer_models[0].model.name)) or abort(404)

    @app.get("/")
    def redirect_to_initial_view() -> Any:
        return redirect(get_requested_model().build_url(get_requested_model().initial_state.view))

    @app.get("/<any(see, decide, twin):view>")
    def render_view(view: str) -> str:
        context = {
            "view": view,
            "views": _TITLES,
            "explorer_model": get_requested_model(),
            "explorer_models": explorer_models,
        }
        try:
            with use_parameter_formatter(format_flag):  # The page shows command lines, so messages name flags.
                return render_template(f"{view}.html", **context, **_VIEWS[view](get_requested_model(), request.args))
        except DefendotronError as error:
            return render_template("explorer.html", **context, error_message=str(error))

    @app.get("/edited.json")
    def download_edited_model() -> Response:
        model = apply_sliders(get_requested_model(), request.args)
        return Response(
            serialize_model(model, model.network or abort(404), model.saved_discovery), mimetype="application/json"
        )

    @app.errorhandler(DefendotronError)
    def report_error(error: DefendotronError) -> Response:
        return Response(str(error), 400, mimetype="text/plain")

    @app.after_request
    def add_security_headers(response: Response) -> Response:
        response.headers.update(
            {"Content-Security-Policy": _CONTENT_SECURITY_POLICY, "X-Content-Type-Options": "nosniff"}
        )
        return response

    return app


def bind_server(explorer_models: Sequence[ExplorerModel], port: int) -> Any:
    """Return a bound server that is not yet running. It has one thread, since a model's caches are not thread-safe."""
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    try:
        return create_server(create_application(explorer_models), host=LOOPBACK, port=port, threads=1)
    except OSError as error:
        raise InvalidParameterError(
            f"Port {port} cannot be used: {error.strerror}. Pass another {format_parameter('port')}."
        ) from None
