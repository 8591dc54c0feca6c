"""What a principal may do, whichever protocol asks. Nothing here knows HTTP.

A protocol authenticates its client, and then calls the functions in `operations`:

    ctx = await service.authenticate(token)
    answer = await messages.send_update(ctx, run_id, Update("user_message", payload))

Each operation checks the token, the rate limit, the permission and the scope itself.
"""
