"""What OAuth 2.1 needs beside the SDK's handlers. Its routes are in `public/oauth.py`."""
