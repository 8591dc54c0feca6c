# Model-labelled conversations. The prompts were tuned on these.
agent: ../../../usecases/web/agentic-bot/workflows/travel_agent.json
conversations:
  - name: one detail at a time
    turns:
      - user: I want to book a flight
      - user: From San Francisco
      - user: To New York
      - user: March 3
        call: SearchFlights
        arguments: {origin: San Francisco, destination: New York, date: $03-03}
      - user: The cheapest
        call: BookTicket
        row: {lowest: price_usd}
        then: approve

  - name: all at once
    turns:
      - user: Find me flights from London to Paris tomorrow
        call: SearchFlights
        arguments: {origin: London, destination: Paris, date: $today+1}
      - user: I'll take the first one
        call: BookTicket
        row: {position: 1}
        then: approve
      - user: Thanks, that's all

  - name: by flight number
    turns:
      - user: Book a flight from Boston to Chicago next Friday
        call: SearchFlights
        arguments: {origin: Boston, destination: Chicago, date: $friday}
      - user: "{row2.flight_id} please"
        call: BookTicket
        row: {position: 2}
        then: approve

  - name: date corrected after the search
    turns:
      - user: flights from Berlin to Rome on June 10
        call: SearchFlights
        arguments: {origin: Berlin, destination: Rome, date: $06-10}
      - user: Actually make it the 12th
        call: SearchFlights
        arguments: {origin: Berlin, destination: Rome, date: $06-12}

  - name: events, then a flight there
    turns:
      - user: What's happening in Sydney in May?
        call: FindEvents
        arguments: {city: Sydney, month: May}
      - user: Nice. Get me a flight there from Singapore on May 8
        call: SearchFlights
        arguments: {origin: Singapore, destination: Sydney, date: $05-08}

  - name: typos
    turns:
      - user: i wnat a fligth from Amsterdm to Barcelona tomorow
        call: SearchFlights
        arguments: {origin: [Amsterdam, Amsterdm], destination: Barcelona, date: $today+1}
      - user: chepest one pls
        call: BookTicket
        row: {lowest: price_usd}
        then: approve

  - name: small talk only
    turns:
      - user: Hi there, how are you?
      - user: What can you do?
      - user: Tell me a joke

  - name: rejected, then another
    turns:
      - user: Can you look for flights to Miami from Denver on Monday?
        call: SearchFlights
        arguments: {origin: Denver, destination: Miami, date: $monday}
      - user: Book the last one
        call: BookTicket
        row: {position: 3}
        then: reject
      - user: Let's do the cheapest instead
        call: BookTicket
        row: {lowest: price_usd}
        then: approve

  - name: the earliest
    turns:
      - user: I have to be in Los Angeles the day after tomorrow
      - user: I'm in Chicago
        call: SearchFlights
        arguments: {origin: Chicago, destination: Los Angeles, date: $today+2}
      - user: Whichever leaves earliest
        call: BookTicket
        row: {lowest: departs}
        then: approve

  - name: a question about the results
    turns:
      - user: Show me flights from Dubai to Mumbai on 2 November
        call: SearchFlights
        arguments: {origin: Dubai, destination: Mumbai, date: $11-02}
      - user: How long does the first one take?
      - user: OK, book that first one
        call: BookTicket
        row: {position: 1}
        then: approve

  - name: a change of subject
    turns:
      - user: I need a plane ticket to Rome
      - user: Hold on, what events are on in Rome in July?
        call: FindEvents
        arguments: {city: Rome, month: July}

  - name: destination corrected after the search
    turns:
      - user: Search flights from New York to London on August 15
        call: SearchFlights
        arguments: {origin: New York, destination: London, date: $08-15}
      - user: What about to Paris instead?
        call: SearchFlights
        arguments: {origin: New York, destination: Paris, date: $08-15}

  - name: no booking wanted
    turns:
      - user: Any flights from Seattle to Denver in 3 days?
        call: SearchFlights
        arguments: {origin: Seattle, destination: Denver, date: $today+3}
      - user: No thanks, I'll think about it

  - name: bare answers
    turns:
      - user: book flight
      - user: Lisbon
      - user: Berlin
      - user: Dec 1
        call: SearchFlights
        arguments: {origin: Lisbon, destination: Berlin, date: $12-01}

  - name: events in two cities
    turns:
      - user: things to do in berlin
        call: FindEvents
        arguments: {city: Berlin}
      - user: And in Vienna?
        call: FindEvents
        arguments: {city: Vienna}

  - name: the date first
    turns:
      - user: I'd like to travel on Wednesday
      - user: I want to fly to Hong Kong from Bangkok
        call: SearchFlights
        arguments: {origin: Bangkok, destination: Hong Kong, date: $wednesday}
      - user: I'll go with the most expensive
        call: BookTicket
        row: {highest: price_usd}
        then: reject
