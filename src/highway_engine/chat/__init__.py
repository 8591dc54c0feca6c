"""A conversation as it is kept in a run's log, whichever agent holds it.

protocol    what a user sends to a chat, and what they get back
events      the conversation's events, as they are stored
parts       what a message consists of: text, thinking, tool calls and tool results
writer      the only code that writes those events
reducer     folds them into a `Conversation`, which every reader uses
branches    finds what an edit goes back to, and what was done since
visibility  what a chat's user may see of the log
"""
