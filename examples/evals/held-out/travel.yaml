# Model-labelled conversations, set aside. Tune nothing on them.
agent: ../../../usecases/web/agentic-bot/workflows/travel_agent.json
conversations:
  - name: a wedding
    turns:
    - user: My sister is getting married in Toronto and I need to fly out there
    - user: Leaving from Atlanta, on May 21
      call: SearchFlights
      arguments:
        origin: Atlanta
        destination: Toronto
        date: $05-21
    - user: whichever costs least
      call: BookTicket
      row:
        lowest: price_usd
      then: approve
  - name: terse with a dash
    turns:
    - user: Oslo - Prague, 14 Feb, what have you got?
      call: SearchFlights
      arguments:
        origin: Oslo
        destination: Prague
        date: $02-14
    - user: are any of those nonstop?
    - user: ok the first one then
      call: BookTicket
      row:
        position: 1
      then: approve
  - name: the way back
    turns:
    - user: Can I see flights from Vienna to Athens on June 3?
      call: SearchFlights
      arguments:
        origin: Vienna
        destination: Athens
        date: $06-03
    - user: and coming back on June 10?
      call: SearchFlights
      arguments:
        origin: Athens
        destination: Vienna
        date: $06-10
  - name: month changed
    turns:
    - user: any festivals in Lisbon in June
      call: FindEvents
      arguments:
        city: Lisbon
        month: June
    - user: hm what about october
      call: FindEvents
      arguments:
        city: Lisbon
        month: October
  - name: rejected and left
    turns:
    - user: pls find a flight Zurich to Istanbul on Tuesday
      call: SearchFlights
      arguments:
        origin: Zurich
        destination: Istanbul
        date: $tuesday
    - user: Book me on the cheapest flight
      call: BookTicket
      row:
        lowest: price_usd
      then: reject
    - user: Sorry, I need to check with my boss first
  - name: lower case and typos
    turns:
    - user: hi i ned a flihgt to chicago
    - user: from phoenix
    - user: tommorow
      call: SearchFlights
      arguments:
        origin: Phoenix
        destination: Chicago
        date: $today+1
    - user: 2nd one
      call: BookTicket
      row:
        position: 2
      then: approve
  - name: off topic first
    turns:
    - user: do I need an umbrella in London usually? lol
    - user: anyway I want to fly there from Boston on April 2
      call: SearchFlights
      arguments:
        origin: Boston
        destination: London
        date: $04-02
  - name: origin changed after the search
    turns:
    - user: Show me what flies from Brussels to Rome on July 7
      call: SearchFlights
      arguments:
        origin: Brussels
        destination: Rome
        date: $07-07
    - user: could you check from Amsterdam instead
      call: SearchFlights
      arguments:
        origin: Amsterdam
        destination: Rome
        date: $07-07
    - user: the third one looks good
      call: BookTicket
      row:
        position: 3
      then: approve
  - name: corrected within the message
    turns:
    - user: I want a flight from Seoul to Bangkok on Monday, no wait, Wednesday
      call: SearchFlights
      arguments:
        origin: Seoul
        destination: Bangkok
        date: $wednesday
    - user: thanks, I'll get back to you
  - name: a long polite message
    turns:
    - user: Good morning! I hope you can help. I live in Manchester and I've got a conference in Geneva, so I would need to fly on 23 September. What are my options?
      call: SearchFlights
      arguments:
        origin: Manchester
        destination: Geneva
        date: $09-23
    - user: Lovely. Please reserve {row1.flight_id} for me.
      call: BookTicket
      row:
        position: 1
      then: approve
  - name: two details, then one
    turns:
    - user: Looking to fly out of Helsinki on Friday
    - user: Warsaw
      call: SearchFlights
      arguments:
        origin: Helsinki
        destination: Warsaw
        date: $friday
    - user: give me the earliest departure
      call: BookTicket
      row:
        lowest: departs
      then: approve
  - name: from events to flights
    turns:
    - user: what can I do in New Orleans in February?
      call: FindEvents
      arguments:
        city: New Orleans
        month: February
    - user: Sounds great, I'd like to fly there
    - user: from Detroit, Feb 9
      call: SearchFlights
      arguments:
        origin: Detroit
        destination: New Orleans
        date: $02-09
