server:
  # Optional capabilities that the server does not declare.
  - logging-set-level
  - completion-complete
  # These need a session to send to. Alerts come over the GET stream or subscriptions/listen.
  - server-sse-multiple-streams
  - resources-subscribe
  - resources-unsubscribe
  # A call's answer is one JSON body, so nothing can be sent to the client during it.
  - tools-call-with-logging
  - tools-call-with-progress
  - tools-call-sampling
  - tools-call-elicitation
  - elicitation-sep1034-defaults
  - elicitation-sep1330-enums
  # Results are text and images, and resources and prompts are text, so no fixture can give these.
  - tools-call-audio
  - tools-call-embedded-resource
  - tools-call-mixed-content
  - resources-read-binary
  - prompts-get-embedded-resource
  - prompts-get-with-image
