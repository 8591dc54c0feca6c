"""The UI message stream of Vercel's AI SDK, which `useChat` speaks. A chat is a thread."""
