"""Choose a precision, and measure its error against float32."""
