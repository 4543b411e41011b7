"""A graph built by hand, with `sayso.toolbox` where it would have had `ToolNode`. Its data is made up."""

import re
from typing import Any, Literal, TypedDict

from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.runnables import RunnableConfig
from langgraph.graph import START, MessagesState, StateGraph

from sayso.agents.agent import Agent
from sayso.agents.langgraph.toolbox import toolbox
from sayso.examples.offline import OfflineModel, this_turn
from sayso.testing import call, reply

SKIES = {
    "London": (14, "rain"),
    "Mumbai": (31, "haze"),
    "New York": (22, "sun"),
    "Paris": (18, "cloud"),
    "Tokyo": (25, "sun"),
}
PRICES = {"AAPL": 190.0, "GOOG": 165.0, "INFY": 19.0, "MSFT": 420.0}


def get_weather(city: str) -> str:
    """The weather in a city, from sample data."""
    if (city := city.strip().title()) not in SKIES:
        raise LookupError(f"the sample data has only {', '.join(SKIES)}")
    degrees, sky = SKIES[city]
    return f"{city}: {degrees} °C, {sky} (sample data)"


def get_stock_price(symbol: str) -> str:
    """The price of a stock by its ticker symbol, from sample data."""
    if (symbol := symbol.strip().upper()) not in PRICES:
        raise LookupError(f"the sample data has only {', '.join(PRICES)}")
    return f"{symbol}: ${PRICES[symbol]:.2f} (sample data)"


class Output(TypedDict):
    answer: str


def graph(tools: tuple[Any, ...] = (get_weather, get_stock_price)) -> StateGraph[Any, Any, Any, Any]:
    box = toolbox(tools)

    async def autonomous_agent(state: MessagesState, config: RunnableConfig) -> dict[str, Any]:
        model = config["configurable"]["sayso_model"].bind_tools(box.schemas())
        return {"messages": [await model.ainvoke(state["messages"])]}

    def should_continue(state: MessagesState) -> Literal["toolbox", "output"]:
        last = state["messages"][-1]
        has_calls = isinstance(last, AIMessage) and (last.tool_calls or last.invalid_tool_calls)
        return "toolbox" if has_calls else "output"

    def output(state: MessagesState) -> Output:
        return {"answer": str(state["messages"][-1].text)}

    builder = StateGraph(MessagesState, output_schema=Output)
    builder.add_node(autonomous_agent).add_node("toolbox", box).add_node(output)
    builder.add_edge(START, "autonomous_agent")
    builder.add_conditional_edges("autonomous_agent", should_continue)
    builder.add_edge("toolbox", "autonomous_agent")
    return builder


class WeatherModel(OfflineModel):
    """Looks up each city and each ticker symbol that the question names, and repeats what it is told."""

    def rules(self, messages: list[BaseMessage]) -> AIMessage:
        task, outcomes = this_turn(messages)
        if outcomes:
            lines = (
                each.text if each.worked else f"No result from {each.name}: {each.text}" for each in outcomes
            )
            return AIMessage("\n".join(lines))
        cities = _named(task.text, SKIES) or re.findall(r"(?i:weather (?:in|for|at)) (\w+)", task.text)
        symbols = _named(task.text, PRICES) or re.findall(r"(?i:price (?:of|for)) (\w+)", task.text)
        calls = [call("get_weather", city=each) for each in cities]
        calls += [call("get_stock_price", symbol=each) for each in symbols]
        if not calls:
            return AIMessage(
                f"Ask about the weather in {', '.join(SKIES)}, or the price of {', '.join(PRICES)}."
            )
        return reply("I will look that up.", *calls)


def _named(text: str, known: dict[str, Any]) -> list[str]:
    return [name for name in known if re.search(rf"\b{name}\b", text, re.IGNORECASE)]


def agent() -> Agent:
    return Agent(
        "weather",
        graph=graph(),
        model=WeatherModel(),
        description="A hand-built graph that looks up the weather and stock prices, in sample data.",
        examples=["What is the weather in Paris, and the price of AAPL?", "What is the weather in Tokyo?"],
    )
