# Model-labelled conversations. Set aside before any tuning: run it for final figures only.
agent: ../../../usecases/web/agentic-bot/workflows/travel_agent.json
conversations:
  - name: greeting, then destination first
    turns:
      - user: Good morning!
      - user: I need to get to Tokyo
      - user: I'm leaving from Seattle on the 14th of April
        call: SearchFlights
        arguments: {origin: Seattle, destination: Tokyo, date: $04-14}
      - user: Book the second flight
        call: BookTicket
        row: {position: 2}
        then: approve

  - name: destination corrected before the search
    turns:
      - user: I'd like to fly from Madrid to Lisbon
      - user: Sorry, I meant Dublin, not Lisbon
      - user: in two weeks
        call: SearchFlights
        arguments: {origin: Madrid, destination: Dublin, date: $today+14}

  - name: events without a city
    turns:
      - user: Are there any fun events coming up?
      - user: In Toronto
        call: FindEvents
        arguments: {city: Toronto}

  - name: typed over an approval
    turns:
      - user: Paris to Vienna, September 21st
        call: SearchFlights
        arguments: {origin: Paris, destination: Vienna, date: $09-21}
      - user: Give me the least expensive one
        call: BookTicket
        row: {lowest: price_usd}
      - user: Wait, make it September 22
        call: SearchFlights
        arguments: {origin: Paris, destination: Vienna, date: $09-22}

  - name: airport codes
    turns:
      - user: SFO to JFK on Oct 5
        call: SearchFlights
        arguments: {origin: SFO, destination: JFK, date: $10-05}
      - user: option 3
        call: BookTicket
        row: {position: 3}
        then: approve

  - name: an aside while collecting
    turns:
      - user: Help me book a trip by plane
      - user: By the way, are you a robot?
      - user: From Stockholm to Athens
      - user: This coming Thursday
        call: SearchFlights
        arguments: {origin: Stockholm, destination: Athens, date: $thursday}

  - name: a long message
    turns:
      - user: My sister is getting married in Mexico City and I live in Boston, so I need a flight on February 20th.
        call: SearchFlights
        arguments: {origin: Boston, destination: Mexico City, date: $02-20}
      - user: The one for ${row2.price_usd} looks good
        call: BookTicket
        row: {position: 2}
        then: approve

  - name: concerts, then thanks
    turns:
      - user: Any concerts or festivals in Amsterdam this October?
        call: FindEvents
        arguments: {city: Amsterdam, month: October}
      - user: Cool, thank you!
