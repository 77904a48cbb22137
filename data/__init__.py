"""The bundled examples. `defendotron.models.examples` lists them."""
